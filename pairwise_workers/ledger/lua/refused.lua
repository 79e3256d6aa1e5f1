-- A call got a 429. ARGV: gate, the call's number, how long the 429 took, the wait that it asks for or -1, and the
-- rpm and tpm from its headers. Returns one of:
--
--   stray   the calls around it were let in, so the fleet goes on as it was
--   late    the call went out at a pace that has since been corrected, to an endpoint that works
--   limit   any other
--
-- Its thresholds were chosen with `tests/support/simulation.py`. Its own fields of the gate:
--
--   score, scored           the evidence that the pace is too high, and `calls` when that was last reckoned
--   round_lost, early       the 429s of this round, and whether any came while it was still below its pace
--   noise                   a further share of 429s that is tolerated, because slowing down did not stop them
--   burst, burst_ms         what was accepted before the first correction, and in how long
--   past_calls, past_ms     what was accepted in the stretches before this one, and in how long
--   blanks, dark            rounds in a row in which nothing was accepted, and when the first began
local ENOUGH, PROBES, SHORTEST_GAP, LONGEST_GAP = 10, 3, 200, 8000
local number, took, asked = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
state_limit('headers:rpm', ARGV[5])
state_limit('headers:tpm', ARGV[6])
if not gate.from then return 'limit' end

local function set(fields)
  for name, value in pairs(fields) do
    gate[name] = value or nil
    if value then call('HSET', GATE, name, value) else call('HDEL', GATE, name) end
  end
end

local function add(name) set({[name] = (gate[name] or 0) + 1}) end

-- Each 429 adds one to the score, and each call takes off the share that is tolerated (a CUSUM test).
local function come_thick()
  -- A round begins below the rate that was accepted. A 429 there means that the limit has dropped, or that it was not
  -- for speed. The first kind comes thick, so the round bears with a thin spread, and hurries on to find out.
  local is_early = gate.pace and speed_up(now - took) < 1.01
  if is_early then set({early = 1, doubt = 1}) end
  local tolerated, bar = 0.02, 1.2
  if not gate.pace then
    tolerated, bar = 0.12, 5.5
  elseif is_early and not gate.past_calls then  -- The pace is only a guess.
    tolerated, bar = 0.25, 2.2
  elseif gate.early then
    tolerated, bar = 0.1 + (gate.noise or 0), 4
  end
  -- Calls that went out after this one count in its favour, until their own 429s come.
  local score = (gate.score or 0) - tolerated * (calls - (gate.scored or 0))
  set({score = math.max(score, -tolerated * (calls - number)) + 1, scored = calls})
  return gate.score >= bar
end

-- Nothing gets in, and one call at a time finds out whether that lasts. Returns the pause before the next.
local function probe()
  add('blanks')
  -- If a first burst has filled a window, the pace is that burst over the window's length.
  if gate.burst and asked < 0 then
    set({pace = gate.burst / math.min(60, (gate.burst_ms + now - gate.dark) / 1000), doubt = false})
  end
  if gate.blanks == 1 then return 0 end
  if asked >= 0 and gate.blanks >= PROBES then return asked end
  -- An endpoint that has never answered is asked briskly, so that its cases use up their attempts.
  -- Otherwise the gaps grow slowly at first, since being late for a short window costs a large share of it.
  local dark = gate.answered and now - gate.dark or 0
  local pause = math.max(SHORTEST_GAP, dark / 12, (dark - 3000) / 4)
  return math.min(LONGEST_GAP, pause, asked >= 0 and asked or math.huge)
end

-- What has been accepted includes whatever the provider had saved up, so this is too high if anything.
local function guess_pace(accepted, ms)
  set({pace = accepted > 0 and 1000 * accepted / math.max(ms, accepted >= ENOUGH and 500 or 0), doubt = 1})
  set({burst = accepted >= ENOUGH and accepted, burst_ms = ms})
  if accepted >= ENOUGH and ms > 2000 then set({past_calls = accepted, past_ms = ms}) end
end

-- The provider's allowance was empty at both ends of the stretch, so what it accepted in between is its rate.
local function correct_pace(accepted, ms)
  local weight = math.min(1, math.max(0, ENOUGH - accepted) / math.max(gate.past_calls or 0, 1))
  local pooled, pooled_ms = accepted + weight * (gate.past_calls or 0), ms + weight * (gate.past_ms or 0)
  local measured = 1000 * math.min((pooled + 0.5) / pooled_ms, (accepted + 1.5) / ms)
  local reached, share = gate.pace * speed_up(now), 1 - gate.round_lost / (number - first)
  -- If slowing down to what was accepted has not helped, tolerate more.
  local is_noisy = gate.past_calls and measured < 0.93 * gate.pace and share > 0.65
  set({noise = gate.early and math.min(0.4, (gate.noise or 0) + (is_noisy and 0.1 or 0)) or false, burst = false})
  if not gate.early and reached > 1.6 * measured and accepted >= ENOUGH then
    -- The 429s began only far above that rate, so the allowance may have run over in between. From above, it cannot.
    set({pace = math.min(0.7 * reached, 3 * measured), past_calls = false, past_ms = false, doubt = 1})
  else
    -- Thinly spread 429s say that the pace was nearly right, even if the fleet did not keep up with it.
    local least = gate.early and share > 0.75 and share * gate.pace or 0
    set({pace = math.max(least, math.min(reached, measured))})
    set({past_calls = pooled, past_ms = pooled_ms, doubt = accepted < ENOUGH and 1})
  end
end

if number > gate.from_call then add('lost') end
if number <= first then return gate.answered and 'late' or 'limit' end
add('round_lost')
local is_blank, pause = gate.began and gate.round_lost >= number - first, 0
if is_blank then
  pause = probe()
elseif come_thick() then
  local learn = gate.pace and correct_pace or guess_pace
  learn(math.max(0, number - gate.from_call - gate.lost), math.max(now - gate.from, 1))
  set({blanks = 0, dark = now})
else
  return 'stray'
end

-- A new round voids the turns already booked. The allowance runs over in a long pause, so that is not measured.
-- It begins with a call in hand, since calls do not arrive as evenly as they leave.
local gap = (is_blank and 1000 or 2000) / math.min(gate.pace or math.huge, limit('rpm'))
set({
  round = round + 1, began = now, first = calls, round_lost = 0, early = false, score = 0,
  from = now + math.max(0, pause - 500), from_call = number, lost = 0,
  alone = (is_blank or not gate.past_calls) and math.min(1000, 2 * took + 100),
  pause = now + pause, next_call = now + math.min(gap, LONGEST_GAP),
  next_token = math.min(gate.next_token or 0, now + 2000),
})
call('PEXPIRE', GATE, math.ceil(pause) + IDLE_LIFE)
return 'limit'
