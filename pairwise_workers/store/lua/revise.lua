-- Give a run new limits, and have the workers look at it again. ARGV: spec, then fields of `state`.
if not status then return 0 end
call('SET', P .. 'spec', ARGV[3], 'KEEPTTL')
call('HSET', STATE, unpack(ARGV, 4))
if status == 'uploading' or status == 'running' then
  call('HSET', NS .. 'active', RUN, call('HGET', STATE, 'revision'))
end
return 1
