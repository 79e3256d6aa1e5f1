-- Add to a run's usage. ARGV: namespace, run, unit, call id, column, then counters and amounts.
local P = ARGV[1] .. ':run:' .. ARGV[2] .. ':'
local ttl = redis.call('PTTL', P .. 'state')
if ttl == -2 then return end
-- The list holds the unit's latest few call ids, since a repeated command can bring several.
local charged = redis.call('HGET', P .. 'charged', ARGV[3]) or ''
if charged:find(ARGV[4], 1, true) then return end
redis.call('HSET', P .. 'charged', ARGV[3], charged:sub(-120) .. ARGV[4])
for i = 6, #ARGV, 2 do
  redis.call('HINCRBY', P .. 'usage', ARGV[5] .. ':' .. ARGV[i], ARGV[i + 1])
  if ARGV[i] == 'nanodollars' then
    redis.call('HINCRBY', P .. 'state', 'spent_cost', ARGV[i + 1])
  elseif ARGV[i] == 'input_tokens' or ARGV[i] == 'output_tokens' then
    redis.call('HINCRBY', P .. 'state', 'spent_tokens', ARGV[i + 1])
  end
end
if ttl > 0 then
  redis.call('PEXPIRE', P .. 'usage', ttl)
  redis.call('PEXPIRE', P .. 'charged', ttl)
end
