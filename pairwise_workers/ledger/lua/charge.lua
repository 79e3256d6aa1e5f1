-- Add to the fleet's totals and a run's usage. ARGV: namespace, run, call id, column or "", then counters and amounts.
local P, TOTALS, CHARGED = ARGV[1] .. ':run:' .. ARGV[2] .. ':', ARGV[1] .. ':totals', ARGV[1] .. ':charged'
-- The ids outlive the unit and the run: a charge is repeated together with the outcome that was sent behind it.
local REMEMBERED = 20000
if redis.call('ZSCORE', CHARGED, ARGV[3]) then return end
redis.call('ZADD', CHARGED, redis.call('HINCRBY', TOTALS, 'charges', 1), ARGV[3])
redis.call('ZREMRANGEBYRANK', CHARGED, 0, -REMEMBERED - 1)
for i = 5, #ARGV, 2 do redis.call('HINCRBY', TOTALS, ARGV[i], ARGV[i + 1]) end

local ttl = redis.call('PTTL', P .. 'state')
if ttl == -2 or ARGV[4] == '' then return end
for i = 5, #ARGV, 2 do
  redis.call('HINCRBY', P .. 'usage', ARGV[4] .. ':' .. ARGV[i], ARGV[i + 1])
  if ARGV[i] == 'nanodollars' then
    redis.call('HINCRBY', P .. 'state', 'spent_cost', ARGV[i + 1])
  elseif ARGV[i] == 'input_tokens' or ARGV[i] == 'output_tokens' then
    redis.call('HINCRBY', P .. 'state', 'spent_tokens', ARGV[i + 1])
  end
end
if ttl > 0 then redis.call('PEXPIRE', P .. 'usage', ttl) end
