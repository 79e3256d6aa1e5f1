-- Release what is due, and recover what is lost. Everyone calls it; `swept_at` lets one through at a time.
-- ARGV: how long a message or a callback may be late; "1" if the caller holds the run's live objects.
local SPACING, OUTAGE, COOLING, REORDERING, ORPHANED = 200, 3000, 5000, 2000, 3600000
local grace = tonumber(ARGV[3])

if status ~= 'running' then
  -- A sender may have been mid-batch when the run ended, so its queues are dropped once more, a little later.
  if status ~= 'uploading' and now - (tonumber(call('HGET', STATE, 'ended_at')) or 0) > COOLING then
    drop_queues()
    call('HDEL', NS .. 'active', RUN)
    if not status then drop_schedule() end
  end
  return advance('reconciler')
end

if ARGV[4] == '1' then call('HSET', STATE, 'hosted_at', now) end
local times = call('HMGET', STATE, 'swept_at', 'quiet_until', 'hosted_at')
local gap, quiet_until = now - (tonumber(times[1]) or now - SPACING), tonumber(times[2]) or 0
if gap >= 0 and gap < SPACING then return {epoch, wave_size, {}, {}, {}} end
-- If nobody could sweep, then nobody could renew a lease either. Give the workers time to come back.
if gap > OUTAGE then quiet_until = now + OUTAGE end
call('HSET', STATE, 'swept_at', now, 'quiet_until', quiet_until)

for _, unit in ipairs(call('ZRANGEBYSCORE', P .. 'delayed', '-inf', now)) do
  call('ZREM', P .. 'delayed', unit)
  call('ZADD', P .. 'ready:' .. lane_of(tonumber(unit)), unit, unit)
end
if now < quiet_until then return advance('reconciler') end

if lanes:find('l') and now - times[3] > ORPHANED then
  halt('cancelled', 'Its controller has been gone for an hour, and the run cannot go on without it.')
end

local function resend(unit, lost_leases)
  call('HINCRBY', P .. 'losses', unit, lost_leases)
  call('HINCRBY', STATE, 'resent', 1)
  if not stop then send(tonumber(unit), 1) end
end

-- A queue is read in order. So a message is lost if the queue is empty, or one sent well after it has been claimed.
for _, lane in ipairs(stop and {} or LANES) do
  if call('EXISTS', queue_of(lane) .. ':first') == 0 then
    local before = now - grace
    if call('EXISTS', queue_of(lane)) == 1 then
      before = math.min(before, (tonumber(call('HGET', STATE, 'claimed:' .. lane)) or 0) - REORDERING)
    end
    for _, unit in ipairs(call('ZRANGEBYSCORE', P .. 'sent:' .. lane, '-inf', before)) do resend(unit, 0) end
  end
end
for _, unit in ipairs(call('ZRANGEBYSCORE', P .. 'leases', '-inf', now)) do
  drop_lease(unit)
  resend(unit, 1)
end
return advance('reconciler', call('ZRANGEBYSCORE', P .. 'full', '-inf', now - grace))
