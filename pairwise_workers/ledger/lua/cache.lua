-- The judge cache, below <namespace>:cache:1: (the 1 is its format)
--
--   replies   hash     digest of a request -> the reply's text
--   used      zset     digests, by the time of their last use
--   bytes     string   about how much memory the entries take
--
-- ARGV: the prefix; then "get" and digests, or "put", a digest, a reply and the most bytes to keep.
local call, ENTRY_OVERHEAD = redis.call, 200
local REPLIES, USED, BYTES = ARGV[1] .. 'replies', ARGV[1] .. 'used', ARGV[1] .. 'bytes'
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if ARGV[2] == 'get' then
  local replies = call('HMGET', REPLIES, unpack(ARGV, 3))
  for i, reply in ipairs(replies) do
    if reply then call('ZADD', USED, now, ARGV[i + 2]) end
  end
  return replies
end

if call('HSETNX', REPLIES, ARGV[3], ARGV[4]) == 1 then
  call('ZADD', USED, now, ARGV[3])
  local size = call('INCRBY', BYTES, #ARGV[4] + ENTRY_OVERHEAD)
  while size > tonumber(ARGV[5]) do
    local oldest = call('ZPOPMIN', USED)[1]
    if not oldest then return call('DEL', REPLIES, BYTES) end
    size = call('DECRBY', BYTES, call('HSTRLEN', REPLIES, oldest) + ENTRY_OVERHEAD)
    call('HDEL', REPLIES, oldest)
  end
end
