-- The storage has the run's pairs, and any outcomes from before. Of several uploads the first to end stands.
-- Returns 0 if the run is gone. ARGV: spec, inputs, marks, the names of the stored waves, then fields of `state`.
load_run()
if not state.status then return 0 end
if get('uploaded') or state.status == 'running' then return 1 end
go_on_if_full()
if state.format == '1' then drop_format_1() end
call('SET', P .. 'spec', ARGV[3])
call('SET', P .. 'inputs', ARGV[4])
call('SET', MARKS, ARGV[5])
for name in ARGV[6]:gmatch('%S+') do call('RPUSH', P .. 'results', name) end
set_arguments(7)
for _, what in ipairs(state.batch_revision and {'cost', 'tokens'} or {}) do
  add('spent_' .. what, number('reserved_' .. what))
end
set('uploaded', 1)
set_expiry()
if state.status == 'uploading' then call('HSET', NS .. 'live', RUN, state.revision) end
return 1
