-- Wake what is due, and recover what is lost. Everyone calls it; `swept_at` lets one through at a time.
-- ARGV: how long a message or a callback may be late; "1" if the caller holds the run's live objects.
local SPACING, OUTAGE, COOLING, REORDERING, ORPHANED = 200, 3000, 5000, 2000, 3600000
local grace = tonumber(ARGV[3])
load_run('swept_at', 'quiet_until', 'hosted_at', 'totals', 'ended_at', 'pace_next')

if not running then
  -- A sender may have been mid-batch when the run ended, so its queues are dropped once more, a little later.
  if state.format ~= '1' and state.status ~= 'uploading' and now() - number('ended_at') > COOLING then
    drop_queues()
    call('HDEL', NS .. 'live', RUN)
  end
  return advance('reconciler')
end

local gap = state.swept_at and now() - state.swept_at or SPACING
local renews_host = ARGV[4] == '1' and now() - number('hosted_at') > OUTAGE
if gap >= 0 and gap < SPACING and not renews_host then return {generation, wave_pairs, {}, {}, {}} end
go_on_if_full()
if renews_host then set('hosted_at', now()) end
-- If nobody could sweep, then nobody could renew a lease either. Give the workers time to come back.
if gap > OUTAGE then set('quiet_until', now() + OUTAGE) end
set('swept_at', now())
report_totals()

-- The run's pace is measured from the older of two checkpoints: half a minute or more ago, and 20 outcomes or more.
local noted_at, noted = state.pace_next:match('(%d+) (%d+)')
if now() - noted_at > 30000 and finished() - noted >= 20 then
  set('pace_from', state.pace_next)
  set('pace_next', now() .. ' ' .. finished())
end

local due = call('ZRANGEBYSCORE', P .. 'parked', '-inf', now(), 'LIMIT', 0, 2000)
if #due > 0 then
  call('ZREM', P .. 'parked', unpack(due))
  make_ready(due)
end
if now() < number('quiet_until') then return advance('reconciler') end

if lanes:find('l') and now() - number('hosted_at') > ORPHANED then
  halt('cancelled', 'Its controller has been gone for an hour, and the run cannot go on without it.')
end

-- A queue is read in order. So a message is lost if the queue is empty, or one sent well after it has been claimed.
local limits = {}
local function lost_if_sent_before(lane)
  if limits[lane] then return limits[lane] end
  limits[lane] = now() - grace
  if call('EXISTS', queue_of(lane) .. ':first') == 1 then
    limits[lane] = 0
  elseif call('EXISTS', queue_of(lane)) == 1 then
    limits[lane] = math.min(limits[lane], number('claimed:' .. lane) - REORDERING)
  end
  return limits[lane]
end

for _, out in ipairs(units_out()) do
  local unit, phase, time = out[1], out[2], out[3]
  local is_lost = phase == 'l' and time <= now()
  if is_lost then
    lose_lease(unit)
  elseif phase ~= 'l' and not state.stop and time <= now() - grace and time <= lost_if_sent_before(lane_of(unit)) then
    is_lost = true
    add('queued:' .. lane_of(unit), -1)
  end
  if is_lost and not state.stop then
    add('resent', 1)
    send({unit}, 'r')
  end
end
return advance('reconciler', call('ZRANGEBYSCORE', P .. 'full', '-inf', now() - grace))
