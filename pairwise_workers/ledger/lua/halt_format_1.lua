-- Stop a run of format 1. Its own workers see `stop`, and end it. If none holds a lease, this ends it.
-- ARGV: the status to end with, the cause, and "1" if its workers are known to be dead.
load_run()
if state.format ~= '1' or (state.status ~= 'running' and state.status ~= 'uploading') then return end
go_on_if_full()
if not state.stop then
  set('stop', ARGV[3])
  set('cause', ARGV[4])
end
if ARGV[5] ~= '1' and call('ZCOUNT', P .. 'leases', now(), '+inf') > 0 then return end
set('status', state.stop)
set('ended_at', now())
add('duration_ms', math.max(0, number('swept_at') - number('resumed_at')))
call('HDEL', NS .. 'active', RUN)
drop_format_1_schedule()
set_expiry()
for _, name in ipairs(FORMAT_1_RECORD) do call('EXPIRE', P .. name, get('keep')) end
