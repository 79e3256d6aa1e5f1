-- Give a run new limits, and have the workers look at it again. The spec says where the run is stored, so one that
-- was made before the upload ended must not replace one from after.
-- ARGV: "1" if the caller knows the run as uploaded; spec, inputs, then fields of `state`.
load_run()
if state.format ~= '2' or (get('uploaded') or '0') ~= ARGV[3] then return end
call('SET', P .. 'spec', ARGV[4], 'KEEPTTL')
call('SET', P .. 'inputs', ARGV[5], 'KEEPTTL')
set_arguments(6)
if running or state.status == 'uploading' then call('HSET', NS .. 'live', RUN, state.revision) end
