-- A run's state, the time, when its next parked unit is due, and whether Redis is full.
local is_full = type(redis.pcall('SET', P .. 'absent', '', 'XX')) == 'table'
local due = call('ZRANGE', P .. 'parked', 0, 0, 'WITHSCORES')[2]
return {call('HGETALL', STATE), now(), due or '0', is_full and 1 or 0}
