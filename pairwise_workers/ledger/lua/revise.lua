-- Give a run new limits, and have the workers look at it again. ARGV: spec, inputs, then fields of `state`.
if not status then return 0 end
call('SET', P .. 'spec', ARGV[3], 'KEEPTTL')
call('SET', P .. 'inputs', ARGV[4], 'KEEPTTL')
call('HSET', STATE, unpack(ARGV, 5))
if status == 'uploading' or status == 'running' then
  call('HSET', NS .. 'active', RUN, call('HGET', STATE, 'revision'))
end
return 1
