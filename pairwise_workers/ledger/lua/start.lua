-- Start an uploaded run, or start an ended one again, in a new generation. Returns nil if it is not there in full.
-- ARGV: what to do: "new" (only if it has never started), "rest", "failures", "all", or "recall" (only cancel its
-- batches); the PairwiseStarted event; pairs in a wave; "1" if a planner says which units run; for a batch run, how
-- many pairs it begins with, and the id of Redis's process.
load_run('uploaded', 'freed')
local what = ARGV[3]
if not state.uploaded then return nil end
if running or (what == 'new' and state.status ~= 'uploading') then return advance('controller') end
-- It is complete, and has no failures. All that it may still need is to forget a stop that came with its last cases.
if state.freed and not get('stopped_at') then return advance('controller') end

call('HSET', NS .. 'live', RUN, get('revision'))
next_generation()
wave_pairs, batch = tonumber(ARGV[5]), ARGV[7] ~= nil and string.rep('?', width)
for _, name in ipairs({'stop', 'hold', 'streaks', 'ended_at', 'swept_at', 'claimed:fleet', 'claimed:local', 'recall',
                       'driver:fleet', 'driver:local', 'trouble:fleet', 'trouble:local'}) do
  set(name, false)
end
for _, lane in ipairs(LANES) do set('server:' .. lane, batch and now() .. ' ' .. ARGV[8]) end
set('fallback', what == 'failures' and state.status)  -- The status to end with, if cases that never ran remain.
if what ~= 'failures' then
  for _, name in ipairs({'cause', 'refused', 'prefix', 'stopped_at'}) do set(name, false) end
end
local is_planned_anew = what ~= 'failures' and what ~= 'recall'
set('planned', is_planned_anew and ARGV[6] == '1' and 0)
if is_planned_anew and (get('skipped') or get('skipped_traces')) then
  call('SET', MARKS, (call('GET', MARKS):gsub('s', '-')), 'KEEPTTL')
  set('skipped', false)
  set('skipped_traces', false)
end
if what == 'failures' or what == 'all' then
  remark('f', 'r', -1)
  set('excused', false)
end
-- Attempts start afresh. Lost leases do not: they tell of a case that kills its process.
local tries = call('HGETALL', P .. 'tries')
for i = 1, #tries, 2 do set_tries(tries[i], 0, tries[i + 1]:match(' (%d+)')) end
local checkpoint = now() .. ' ' .. finished()
for name, value in pairs({status = 'running', wave_pairs = wave_pairs, cursor = batch and get('total') or 0,
                          batch = batch, horizon = batch and ARGV[7] * width, closing = what == 'recall' and 'cancelled',
                          resumed_at = now(), hosted_at = now(), pace_from = checkpoint, pace_next = checkpoint}) do
  set(name, value)
end
running = true
drop_queues()
each_key('PERSIST')
publish(ARGV[4])
return advance('controller')
