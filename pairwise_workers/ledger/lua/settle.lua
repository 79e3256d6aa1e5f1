-- Record a unit's outcome, once. Returns whether the unit now has one, and what to dispatch.
-- ARGV: generation, unit, token, mark, outcome, event; for a failure that signals a fault, its message; a failure's kind.
load_run('decided', 'totals', 'streaks')
local unit, mark, fault, kind = tonumber(ARGV[4]), ARGV[6], ARGV[9], ARGV[10]
if not running or generation ~= ARGV[3] then return {0} end
local wave, entry = wave_of(unit), call('HGET', UNITS, unit)

if holds_lease(entry, ARGV[5]) then
  drop_lease(unit)
elseif not is_open(call('GETRANGE', MARKS, unit, unit)) then
  return {call('HEXISTS', P .. 'waves', wave)}
elseif mark == 'f' or state.stop then
  -- A worker that lost its lease may still bring a verdict. Its failures are its own, such as a timeout while frozen.
  return {0}
else
  local lane = lane_of(unit)
  if entry then add(entry:sub(1, 1) == 'l' and 'leased' or 'queued:' .. lane, -1) end
  call('HDEL', UNITS, unit)
  call('ZREM', P .. 'parked', unit)
  add('ready:' .. lane, -call('ZREM', P .. 'ready:' .. lane, unit))
end

call('SETRANGE', MARKS, unit, mark)
call('HSET', P .. 'wave:' .. wave, unit, ARGV[7])
leave_wave(wave)
if state.batch_revision and mark == 'f' then call('HSET', P .. 'failed_at', unit, now()) end
if number('tried') > 0 then add('tried', -call('HDEL', P .. 'tries', unit)) end

local COSTLY = {no_verdict = true, provider_error = true, transient = true, timeout = true}

-- A streak grows while more than ten cases in eleven fail. Failures are often quicker than verdicts, so each earlier
-- case that is still running counts as evidence against it. A retry of failures is expected to fail a lot.
local function count_fault(streaks, name, whose)
  -- The hard cases of a batch come back last and together, and so do those whose variant failed in one.
  if batch and (batch:byte(unit % width + 1) == 98 or batch:sub(1, variants):find('b')) then return end
  streaks[name] = (streaks[name] or 0) + 1
  local spare = streaks[name] - 20
  if spare < 0 or get('fallback') then return end
  -- A run that has gone well gets the benefit of the doubt, in proportion, up to 100 more failures.
  spare = spare - math.min(100, number('decided') / 4 / width)
  for _, other in ipairs(units_out()) do
    if other[2] == 'l' and other[1] < unit then spare = spare - 5 end
  end
  if spare >= 0 then halt('failed', 'Nearly every case' .. whose .. ' was failing. The latest: ' .. fault) end
end

if unit % width < variants then
  add('traces', 1)
  count({['trace:' .. mark] = 1})
  local start, cases = unit - unit % width, {}
  local row = call('GETRANGE', MARKS, start, start + width - 1)
  if batch then
    set('again', 1)
  elseif not row:sub(1, variants):find('[-r]') then
    for place, column in ipairs(wanted_in(row)) do cases[place] = start + column end
    make_ready(cases)
  end
  return {1, advance('worker')}
end

add(mark == 'f' and 'failed' or 'decided', 1)
count(mark == 'f' and {['case:f'] = 1, ['failure:' .. kind] = 1} or {['case:' .. mark] = 1})
publish(ARGV[8])
if mark == 'f' and fault == '' then
  add('excused', 1)
elseif mark == 'f' or state.streaks then
  -- A comparator whose calls keep failing is costing money or time, even while the others do fine.
  local streaks, own = cjson.decode(state.streaks or '{}'), 'column ' .. unit % width
  if mark == 'f' then
    set('latest', fault)
    count_fault(streaks, 'all', '')
    if COSTLY[kind] then count_fault(streaks, own, ' of one comparator') end
  else
    for _, name in ipairs({'all', own}) do streaks[name] = (streaks[name] or 0) > 10 and streaks[name] - 10 or nil end
  end
  set('streaks', next(streaks) and cjson.encode(streaks) or false)
end
return {1, advance('worker')}
