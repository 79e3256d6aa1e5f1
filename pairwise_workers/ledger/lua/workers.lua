-- <namespace>:workers is a hash of each worker's card, and <namespace>:workers:alive has when each card lapses.
-- ARGV: the hash. With a worker's id, card and lifetime after it, store that card. Without, list the live ones.
local call, CARDS, ALIVE = redis.call, ARGV[1], ARGV[1] .. ':alive'
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if #ARGV == 1 then
  local cards = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', ALIVE, now + 1, '+inf')) do cards[#cards + 1] = call('HGET', CARDS, id) end
  return cards
end

call('HDEL', CARDS, ARGV[2])  -- After a removal, even a full Redis takes the writes.
call('HSET', CARDS, ARGV[2], ARGV[3])
call('ZADD', ALIVE, now + ARGV[4], ARGV[2])
for _, id in ipairs(call('ZRANGEBYSCORE', ALIVE, '-inf', now)) do
  call('HDEL', CARDS, id)
  call('ZREM', ALIVE, id)
end
