-- Stop a run. ARGV: the generation that is meant, or "" for any; the status to end with; the cause; "1" if its
-- workers are known to be dead; then fields to record. The field `recall` has its batches cancelled first.
load_run()
if ARGV[3] ~= '' and ARGV[3] ~= generation then return {generation, wave_pairs, {}, {}, {}} end
go_on_if_full()
if state.status == 'uploading' then
  set('status', ARGV[4])
  set('cause', ARGV[5])
  set('ended_at', now())
  call('HSET', NS .. 'live', RUN, '')
elseif running then
  if batch then
    local is_recall = ARGV[7] == 'recall'
    if is_recall then set('recall', 1) end
    if ARGV[4] == 'failed' or ARGV[4] == 'cancelled' and not is_recall then
      set('closing', ARGV[4])  -- So it ends at once, and leaves its batches at the provider.
    elseif get('closing') then
      if is_recall then set('closing', ARGV[4]) end
      return advance('controller')
    end
  end
  if not state.stop then set_arguments(7) end
  halt(ARGV[4], ARGV[5])
  if ARGV[6] == '1' then
    for _, out in ipairs(units_out()) do
      if out[2] == 'l' then lose_lease(out[1]) end
    end
    -- The time since its last sign of life is not part of its duration.
    set('resumed_at', now() - math.max(0, number('swept_at') - number('resumed_at')))
  end
end
return advance('controller')
