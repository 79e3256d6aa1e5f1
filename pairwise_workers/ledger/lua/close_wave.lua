-- The storage has a full wave's outcomes, so they leave Redis. ARGV: the wave's name, and who asks.
load_run()
local wave = ARGV[3]
if running and call('HGET', P .. 'waves', wave) == '0' then
  call('HDEL', P .. 'waves', wave)
  call('ZREM', P .. 'full', wave)
  call('UNLINK', P .. 'wave:' .. wave)
  call('RPUSH', P .. 'results', wave)
  drop_chord(wave)
  add('open_waves', -1)
  add('closed_by:' .. ARGV[4], 1)
end
return advance(ARGV[4])
