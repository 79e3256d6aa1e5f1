-- Stop a run. ARGV: the status to end with, the cause, "1" if its workers are known to be dead, then fields to record.
if status == 'uploading' then
  call('HSET', STATE, 'status', ARGV[3], 'cause', ARGV[4], 'ended_at', now)
  call('HSET', NS .. 'active', RUN, '')
  status = ARGV[3]
elseif status == 'running' then
  if not stop and #ARGV > 5 then call('HSET', STATE, unpack(ARGV, 6)) end
  halt(ARGV[3], ARGV[4])
  if ARGV[5] == '1' then
    for _, unit in ipairs(call('ZRANGE', P .. 'leases', 0, -1)) do
      drop_lease(unit)
      call('HINCRBY', P .. 'losses', unit, 1)
    end
    -- The time since its last sign of life is not part of its duration.
    local times = call('HMGET', STATE, 'resumed_at', 'swept_at')
    call('HSET', STATE, 'resumed_at', now - math.max(0, (times[2] or times[1]) - times[1]))
  end
end
return advance('controller')
