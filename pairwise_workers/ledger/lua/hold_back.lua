-- A unit of a batch run lacks a reply after all. It leaves its wave, and waits for its driver again.
-- ARGV: generation, unit, token.
load_run()
local unit = tonumber(ARGV[4])
if running and generation == ARGV[3] and holds_lease(call('HGET', UNITS, unit), ARGV[5]) then
  drop_lease(unit)
  leave_wave(wave_of(unit))
  call('SETRANGE', P .. 'released', unit, '0')
end
return advance('worker')
