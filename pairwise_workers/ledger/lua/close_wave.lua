-- Fold a wave into the result, once. ARGV: epoch, wave, who asks, its outcomes as a part, then their units.
local wave = ARGV[4]
local missing = status == 'running' and epoch == ARGV[3] and call('HGET', P .. 'waves', wave)
if missing and (missing == '0' or (stop and call('ZCARD', P .. 'leases') == 0)) then
  if #ARGV > 6 then
    call('RPUSH', P .. 'parts', ARGV[6])
    call('HDEL', P .. 'fresh', unpack(ARGV, 7))
  end
  call('HDEL', P .. 'waves', wave)
  call('ZREM', P .. 'full', wave)
  call('HINCRBY', STATE, 'closed_by:' .. ARGV[5], 1)
end
return advance(ARGV[5])
