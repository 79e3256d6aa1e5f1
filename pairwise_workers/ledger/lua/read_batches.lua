-- A batch run's state and the time. With ARGV "1" also its ended batches, and with "2" also when its units failed.
local depth = tonumber(ARGV[3])
return {call('HGETALL', STATE), now(), depth > 0 and call('HVALS', P .. 'batches') or {},
        depth > 1 and call('HGETALL', P .. 'failed_at') or {}}
