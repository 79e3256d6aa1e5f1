-- Put back decided cases and produced traces that Redis has lost, before the run starts.
-- ARGV: the outcomes as a part of the result; then unit, mark, outcome and produced trace of each.
if status ~= 'uploading' then return 0 end
call('RPUSH', P .. 'parts', ARGV[3])
for i = 4, #ARGV, 4 do
  local unit, mark = ARGV[i], ARGV[i + 1]
  if is_open(call('GETRANGE', MARKS, unit, unit)) then
    call('SETRANGE', MARKS, unit, mark)
    if ARGV[i + 3] ~= '' then call('HSET', P .. 'produced', unit, ARGV[i + 3]) end
    call('XADD', P .. 'log', '*', 'o', ARGV[i + 2])
    call('HINCRBY', STATE, mark == 'p' and 'traces' or 'decided', 1)
  end
end
keep_record(call('HGET', STATE, 'keep'))
return 1
