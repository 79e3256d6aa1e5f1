-- Store something of a run whose storage is Redis. Returns 1, or 0 if the run is gone, or -1 if there is no room.
-- ARGV: the hash; "1" for work in flight, which a full Redis must still take; then fields and values.
local life = call('PTTL', STATE)
if life == -2 then return 0 end
if ARGV[4] == '1' then go_on_if_full() end
local reply = redis.pcall('HSET', P .. ARGV[3], unpack(ARGV, 5))
if type(reply) == 'table' then return reply.err:find('OOM') and -1 or reply end
if life > 0 then call('PEXPIRE', P .. ARGV[3], life) end
return 1
