-- Take the lease on a unit that a Celery task has delivered. ARGV: epoch, unit, token, lease length.
-- Returns "void" for a stale or doubled message, "done" if the chord should count it all the same, or "go".
local unit, token = tonumber(ARGV[4]), ARGV[5]
if status ~= 'running' or epoch ~= ARGV[3] or stop then return {'void'} end
if not is_open(call('GETRANGE', MARKS, unit, unit)) then
  return {call('HEXISTS', P .. 'waves', math.floor(unit / wave_size)) == 1 and 'done' or 'void'}
end

local lane, losses = lane_of(unit), call('HGET', P .. 'losses', unit)
if call('HGET', P .. 'owners', unit) ~= token then
  local sent_at = tonumber(call('ZSCORE', P .. 'sent:' .. lane, unit))
  if not sent_at then return {'void'} end
  call('HSET', P .. 'owners', unit, token)
  call('ZREM', P .. 'sent:' .. lane, unit)
  -- How far the queue has been read, for `sweep`. A re-sent unit jumped the queue, so it says nothing of that.
  if not losses then call('HSET', STATE, 'claimed:' .. lane, sent_at) end
end
call('ZADD', P .. 'leases', now + ARGV[6], unit)

local position, produced, failed = math.floor(unit / width), {}, {}
if unit % width >= variants then
  for side = 1, variants do
    local source = position * width + side - 1
    produced[side] = call('HGET', P .. 'produced', source)
    local entry = call('HGET', P .. 'failures', source)
    if entry then failed[#failed + 1] = call('XRANGE', P .. 'log', entry, entry)[1][2][2] end
  end
end
return {'go', advance('worker'), revision, call('HGET', P .. 'pairs', position), produced, failed,
        tonumber(call('HGET', P .. 'tries', unit)) or 0, tonumber(losses) or 0}
