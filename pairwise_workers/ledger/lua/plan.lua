-- Let more rows of a ranking run, without the units that it can spare. Returns nil if another planner was first.
-- ARGV: generation; the planner's state as it found it, and as it leaves it; for each further unit "s" to skip it or
-- "-" to run it; then, if the run is to end here, after how many rows and why.
load_run('prefix')
if not running or generation ~= ARGV[3] or not state.planned or (state.prefix or '') ~= ARGV[4] then return nil end
local start, plan = number('planned'), ARGV[6]
if #plan > 0 then
  local marks = call('GETRANGE', MARKS, start, start + #plan - 1):gsub('()%-', function(place)
    if plan:sub(place, place) ~= 's' then return nil end
    add((start + place - 1) % width < variants and 'skipped_traces' or 'skipped', 1)
    return 's'
  end)
  call('SETRANGE', MARKS, start, marks)
  add('planned', #plan)
  if batch then set('again', 1) end
end
set('prefix', ARGV[5])
if ARGV[7] and not state.stop and not get('closing') then
  set('stopped_at', ARGV[7])
  halt('stopped_early', ARGV[8])
end
return advance('worker')
