-- Add to a run's usage and the fleet's totals. ARGV: call id, its time, column or "", then counters and amounts.
-- The ids outlive the unit and the run: a charge is repeated together with the outcome that was sent behind it.
local added = redis.pcall('ZADD', NS .. 'charges', 'NX', ARGV[4], ARGV[3])
if type(added) == 'table' then
  go_on_if_full()
  added = call('ZADD', NS .. 'charges', 'NX', ARGV[4], ARGV[3])
end
if added == 0 then return end

local amounts, names = {}, {'status', 'format', 'totals', 'spent_cost', 'spent_tokens'}
for i = 6, #ARGV, 2 do
  amounts[ARGV[i]] = tonumber(ARGV[i + 1])
  names[#names + 1] = 'usage:' .. ARGV[5] .. ':' .. ARGV[i]
end
load(unpack(names))
count(amounts)
if state.status ~= 'running' then report_totals() end
if not state.status or ARGV[5] == '' then return end
for name, amount in pairs(amounts) do add('usage:' .. ARGV[5] .. ':' .. name, amount) end
add('spent_cost', amounts.nanodollars or 0)
add('spent_tokens', (amounts.input_tokens or 0) + (amounts.output_tokens or 0))
