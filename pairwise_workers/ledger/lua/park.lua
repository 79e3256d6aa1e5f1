-- Give up a unit's lease, and have it wait without a slot.
-- ARGV: generation, unit, token, how long it waits, attempts used, and how long the whole run is to send nothing.
load_run()
local unit = tonumber(ARGV[4])
if running and generation == ARGV[3] and holds_lease(call('HGET', UNITS, unit), ARGV[5]) then
  local attempts, losses = tries_of(unit)
  drop_lease(unit)
  call('ZADD', P .. 'parked', now() + ARGV[6], unit)
  if tonumber(ARGV[7]) ~= attempts then set_tries(unit, ARGV[7], losses) end
  if ARGV[8] ~= '0' then set('hold', math.max(number('hold'), now() + ARGV[8])) end
end
return advance('worker')
