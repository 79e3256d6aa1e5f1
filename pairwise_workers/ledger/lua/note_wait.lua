-- Say what a run waits for. ARGV: the run's state key, the reason, and how long the endpoint is paused.
local state = redis.call('HMGET', ARGV[1], 'status', 'waits_until')
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
if state[1] == 'running' and now + ARGV[3] >= (tonumber(state[2]) or 0) then
  redis.call('HSET', ARGV[1], 'waits_for', ARGV[2], 'waits_until', now + ARGV[3])
end
