-- Record a unit's outcome, once. Returns whether the unit now has one, and the orders.
-- ARGV: epoch, unit, token, mark, outcome, event, produced trace, and for a failure that signals a fault, its message;
-- then a failure's kind.
local unit, mark, outcome, fault = tonumber(ARGV[4]), ARGV[6], ARGV[7], ARGV[10]
if status ~= 'running' or epoch ~= ARGV[3] then return {0} end
local wave = math.floor(unit / wave_size)
if not is_open(call('GETRANGE', MARKS, unit, unit)) then return {call('HEXISTS', P .. 'waves', wave)} end

-- A worker that lost its lease may still bring a verdict. Its failures are its own, such as a timeout while frozen.
local owns = call('HGET', P .. 'owners', unit) == ARGV[5]
if not owns and (mark == 'f' or stop) then return {0} end

local COSTLY = {no_verdict = true, provider_error = true, transient = true, timeout = true}

-- A streak grows while more than ten cases in eleven fail. Failures are often quicker than verdicts, so each earlier
-- case that is still running counts as evidence against it. A retry of failures is expected to fail a lot.
local function count_fault(streak)
  local spare = call('HINCRBY', STATE, streak, 1) - 20
  local counts = call('HMGET', STATE, 'decided', 'fallback')
  if spare < 0 or counts[2] then return end
  -- A run that has gone well gets the benefit of the doubt, in proportion, up to 100 more failures.
  spare = spare - math.min(100, (tonumber(counts[1]) or 0) / 4 / width)
  for _, other in ipairs(call('ZRANGE', P .. 'leases', 0, -1)) do
    if tonumber(other) < unit then spare = spare - 5 end
  end
  local whose = streak == 'streak' and '' or ' of one comparator'
  if spare >= 0 then halt('failed', 'Nearly every case' .. whose .. ' was failing. The latest: ' .. fault) end
end

call('SETRANGE', MARKS, unit, mark)
call('HSET', P .. 'fresh', unit, outcome)
local entry = call('XADD', P .. 'log', '*', 'o', outcome)
if mark == 'f' then call('HSET', P .. 'failures', unit, entry) end
if call('HINCRBY', P .. 'waves', wave, -1) == 0 then call('ZADD', P .. 'full', now, wave) end
drop_lease(unit)
for _, name in ipairs({'tries', 'losses'}) do call('HDEL', P .. name, unit) end
if not owns then
  for _, name in ipairs({'ready:' .. lane_of(unit), 'sent:' .. lane_of(unit), 'delayed'}) do
    call('ZREM', P .. name, unit)
  end
end

if unit % width < variants then
  if mark == 'p' then call('HSET', P .. 'produced', unit, ARGV[9]) end
  call('HINCRBY', STATE, 'traces', 1)
  call('HINCRBY', NS .. 'totals', 'trace:' .. mark, 1)
  local start = unit - unit % width
  local row = call('GETRANGE', MARKS, start, start + width - 1)
  if not row:sub(1, variants):find('[-r]') then
    local redo_only = call('HEXISTS', STATE, 'fallback') == 1
    for case = start + variants, start + width - 1 do
      local waiting = row:sub(case - start + 1, case - start + 1)
      if waiting == 'r' or (waiting == '-' and not redo_only) then
        call('ZADD', P .. 'ready:' .. lane_of(case), case, case)
      end
    end
  end
else
  call('HINCRBY', STATE, mark == 'f' and 'failed' or 'decided', 1)
  call('HINCRBY', NS .. 'totals', 'case:' .. mark, 1)
  if mark == 'f' then call('HINCRBY', NS .. 'totals', 'failure:' .. ARGV[11], 1) end
  publish(ARGV[8])
  -- A comparator whose calls keep failing is costing money or time, even while the others do fine.
  local own = 'streak:' .. unit % width
  if mark ~= 'f' then
    local streaks = call('HMGET', STATE, 'streak', own)
    for i, name in ipairs({'streak', own}) do
      if (tonumber(streaks[i]) or 0) > 0 then call('HSET', STATE, name, math.max(0, streaks[i] - 10)) end
    end
  elseif fault == '' then
    call('HINCRBY', STATE, 'excused', 1)
  else
    call('HSET', STATE, 'latest', fault)
    count_fault('streak')
    if COSTLY[ARGV[11]] then count_fault(own) end
  end
end
return {1, advance('worker')}
