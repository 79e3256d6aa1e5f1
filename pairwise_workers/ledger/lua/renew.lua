-- Extend leases. ARGV: lease length, then unit and token of each. Returns why the run is stopping, and lost tokens.
load_run()
go_on_if_full()
local lost = {}
for start = 4, #ARGV, 1000 do
  local units, renewed = {}, {}
  for i = start, math.min(start + 999, #ARGV), 2 do units[#units + 1] = ARGV[i] end
  for i, entry in ipairs(call('HMGET', UNITS, unpack(units))) do
    local token = ARGV[start + 2 * i - 1]
    if holds_lease(entry, token) then
      renewed[#renewed + 1] = units[i]
      renewed[#renewed + 1] = 'l ' .. now() + ARGV[3] .. ' ' .. token
    else
      lost[#lost + 1] = token
    end
  end
  if #renewed > 0 then call('HSET', UNITS, unpack(renewed)) end
end
return {state.stop, lost}
