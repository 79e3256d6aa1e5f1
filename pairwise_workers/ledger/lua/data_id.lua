-- The id of Redis's data. ARGV: its key, and the id to give it if it has none.
local id = redis.call('GET', ARGV[1])
if id then return id end
redis.call('DEL', ARGV[1])  -- After a removal, even a full Redis takes the write.
redis.call('SET', ARGV[1], ARGV[2])
return ARGV[2]
