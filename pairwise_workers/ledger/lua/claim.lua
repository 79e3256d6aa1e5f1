-- Take the lease on a unit that a Celery task has delivered. ARGV: generation, unit, token, lease length.
-- Returns "void" for a stale or doubled message, "done" if the chord should count it all the same, or "go".
load_run('revision', 'storage')
local unit, token = tonumber(ARGV[4]), ARGV[5]
if not running or generation ~= ARGV[3] or state.stop then return {'void'} end

local entry = call('HGET', UNITS, unit)
if not entry then return {call('HEXISTS', P .. 'wave:' .. wave_of(unit), unit) == 1 and 'done' or 'void'} end
local phase, sent_at = entry:match('(%a) (%d+)')
if phase == 'l' and not holds_lease(entry, token) then return {'void'} end
call('HSET', UNITS, unit, 'l ' .. now() + ARGV[6] .. ' ' .. token)
if phase ~= 'l' then
  add('leased', 1)
  add('queued:' .. lane_of(unit), -1)
  -- How far the queue has been read, for `sweep`. A re-sent unit jumped the queue, so it says nothing of that.
  if phase == 's' then set('claimed:' .. lane_of(unit), sent_at) end
end

local position, column, produced = math.floor(unit / width), unit % width, {}
if column >= variants and variants > 0 then
  for variant = 1, variants do produced[variant] = position * width + variant - 1 end
  produced = call('HMGET', P .. 'wave:' .. wave_of(unit), unpack(produced))
end
local row = state.storage == 'redis' and call('HGET', P .. 'rows', position)
return {'go', advance('worker'), state.revision, position, column, row, produced, tries_of(unit)}
