-- Start an uploaded run, or start an ended one again in a new epoch. Returns nil if pairs are missing.
-- ARGV: new epoch; what to do: "new" (only if it has never started), "rest", "failures" or "all";
-- the PairwiseStarted event; units in a wave.
if not status then return nil end
if status == 'running' or (ARGV[4] == 'new' and status ~= 'uploading') then return advance('controller') end
if call('HLEN', P .. 'pairs') * width < total then return nil end

local what = ARGV[4]
epoch, cursor, hold, stop, wave_size = ARGV[3], 0, 0, false, tonumber(ARGV[6])
call('HSET', STATE, 'status', 'running', 'epoch', epoch, 'cursor', 0, 'resumed_at', now, 'hosted_at', now,
     'wave_size', wave_size)
for column = 0, width - 1 do call('HDEL', STATE, 'streak:' .. column) end
call('HDEL', STATE, 'stop', 'hold', 'streak', 'fallback', 'ended_at', 'swept_at', 'claimed:fleet', 'claimed:local')
if what == 'failures' then
  call('HSET', STATE, 'fallback', status)  -- The status to end with, if cases that were never run remain.
else
  call('HDEL', STATE, 'cause', 'refused', 'prefix', 'stopped_at')
end
if what ~= 'rest' then
  local failures = call('HGETALL', P .. 'failures')
  for i = 1, #failures, 2 do
    call('SETRANGE', MARKS, failures[i], 'r')
    call('XDEL', P .. 'log', failures[i + 1])
    call('HINCRBY', STATE, failures[i] % width < variants and 'traces' or 'failed', -1)
  end
  call('UNLINK', P .. 'failures')
  call('HDEL', STATE, 'excused')
end
status = 'running'
drop_schedule()
keep_record(nil)
call('HSET', NS .. 'active', RUN, revision)
publish(ARGV[5])
return advance('controller')
