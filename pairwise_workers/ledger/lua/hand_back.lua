-- Return a leased unit to the ledger. ARGV: epoch, unit, token, delay, attempts used, and how long to send nothing.
local unit = tonumber(ARGV[4])
if status == 'running' and epoch == ARGV[3] and call('HGET', P .. 'owners', unit) == ARGV[5] then
  call('ZADD', P .. 'delayed', now + ARGV[6], unit)
  call('HSET', P .. 'tries', unit, ARGV[7])
  drop_lease(unit)
  hold = math.max(hold, now + ARGV[8])
  call('HSET', STATE, 'hold', hold)
end
return advance('worker')
