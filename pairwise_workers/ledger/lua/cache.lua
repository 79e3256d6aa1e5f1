-- The judge cache, below <namespace>:cache:1: (the 1 is its format)
--
--   replies   hash     digest of a request -> the reply's text
--   used      zset     digests, by the time of their last use
--   bytes     string   about how much memory the entries take
--
-- ARGV: the prefix, the caller's time; then "get" and digests, or "put", a digest, a reply and the most bytes to keep.
-- A full Redis still answers, and keeps nothing more.
local call, ENTRY_OVERHEAD = redis.call, 200
local REPLIES, USED, BYTES = ARGV[1] .. 'replies', ARGV[1] .. 'used', ARGV[1] .. 'bytes'

if ARGV[3] == 'get' then
  local replies = call('HMGET', REPLIES, unpack(ARGV, 4))
  for i, reply in ipairs(replies) do
    if reply then redis.pcall('ZADD', USED, ARGV[2], ARGV[i + 3]) end
  end
  return replies
end

if redis.pcall('HSETNX', REPLIES, ARGV[4], ARGV[5]) == 1 then
  call('ZADD', USED, ARGV[2], ARGV[4])
  local size = call('INCRBY', BYTES, #ARGV[5] + ENTRY_OVERHEAD)
  while size > tonumber(ARGV[6]) do
    local oldest = call('ZPOPMIN', USED)[1]
    if not oldest then return call('DEL', REPLIES, BYTES) end
    size = call('DECRBY', BYTES, call('HSTRLEN', REPLIES, oldest) + ENTRY_OVERHEAD)
    call('HDEL', REPLIES, oldest)
  end
end
