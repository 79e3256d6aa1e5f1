-- Give a run that is being uploaded the batches that it had before Redis lost it.
-- ARGV: the time from which it may have had others, or ""; then "out", "ended" or "failure", a name and a value of each.
load('status', 'uploaded')
if not state.status or state.uploaded then return end
go_on_if_full()
for _, lane in ipairs(LANES) do set('lost_since:' .. lane, ARGV[3] ~= '' and ARGV[3]) end
for i = 4, #ARGV, 3 do
  if ARGV[i] == 'out' then
    put_open_batch(ARGV[i + 1], ARGV[i + 2])
  else
    call('HSET', P .. (ARGV[i] == 'ended' and 'batches' or 'failed_at'), ARGV[i + 1], ARGV[i + 2])
  end
end
note_change()
set_expiry()
