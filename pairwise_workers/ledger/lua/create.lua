-- Create a run, in the `uploading` state, unless it exists. Returns its fingerprint and who created it.
-- ARGV: spec, inputs, then the fields of `state`.
load_run()
if not state.status then
  call('SET', P .. 'spec', ARGV[3])  -- The first write, so that a full Redis makes it wait.
  drop_schedule()
  each_key('UNLINK')
  call('SET', P .. 'spec', ARGV[3])
  call('SET', P .. 'inputs', ARGV[4])
  set('status', 'uploading')
  set_arguments(5)
  set_expiry()
  call('ZADD', NS .. 'runs', now(), RUN)
  call('HSET', NS .. 'live', RUN, state.revision)
end
return {get('fingerprint'), get('creator')}
