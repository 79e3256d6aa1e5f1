-- Store pairs. Returns 0 if the run is gone. ARGV: position, task id and bytes of each pair.
if not status then return 0 end
for i = 3, #ARGV, 3 do
  call('HSET', P .. 'ids', ARGV[i], ARGV[i + 1])
  call('HSET', P .. 'pairs', ARGV[i], ARGV[i + 2])
end
if status ~= 'running' then keep_record(call('HGET', STATE, 'keep')) end
return 1
