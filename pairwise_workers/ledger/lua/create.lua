-- Create a run, in the `uploading` state, unless it exists. Returns its fingerprint and who created it.
-- ARGV: spec, inputs, then the fields of `state`.
if not status then
  call('HSET', STATE, 'status', 'uploading', unpack(ARGV, 5))
  drop_schedule()
  for i = 2, #RECORD do call('UNLINK', P .. RECORD[i]) end
  call('SET', P .. 'spec', ARGV[3])
  call('SET', P .. 'inputs', ARGV[4])
  call('SET', MARKS, string.rep('-', call('HGET', STATE, 'total')))
  keep_record(call('HGET', STATE, 'keep'))
  call('ZADD', NS .. 'runs', now, RUN)
  call('HSET', NS .. 'active', RUN, call('HGET', STATE, 'revision'))
end
return call('HMGET', STATE, 'fingerprint', 'creator')
