-- Extend leases. ARGV: lease length, then unit and token of each. Returns why the run is stopping, and lost tokens.
local lost = {}
for i = 4, #ARGV, 2 do
  if call('HGET', P .. 'owners', ARGV[i]) == ARGV[i + 1] then
    call('ZADD', P .. 'leases', now + ARGV[3], ARGV[i])
  else
    lost[#lost + 1] = ARGV[i + 1]
  end
end
return {stop, lost}
