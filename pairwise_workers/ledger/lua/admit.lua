-- Ask to make a call. ARGV: gate, the run's state key, tokens, rpm, tpm, longest wait, round of a turn already booked.
-- Returns "go", "wait" (a turn is booked), "later" (nothing is booked) or "stop"; the wait; how much of it is a pause
-- of all calls; and the round. A "go" adds the call's number, and 1 if the quota needs to hear of the answer even when
-- its headers say nothing.
local run = call('HMGET', ARGV[2], 'status', 'stop', 'max_tokens', 'spent_tokens', 'max_cost', 'spent_cost')
if run[1] ~= 'running' or run[2] then return {'stop', 0, 0, 0} end
for i, name in pairs({[3] = 'max_tokens', [5] = 'max_cost'}) do
  if tonumber(run[i]) > 0 and (tonumber(run[i + 1]) or 0) >= tonumber(run[i]) then
    call('HSET', ARGV[2], 'stop', 'budget_exhausted', 'cause', 'The run has spent its ' .. name .. '.')
    return {'stop', 0, 0, 0}
  end
end

-- A limit that was far too low has booked hours ahead. Once it has lapsed, what is left of that goes by the new one.
-- A turn counts from the later of the two bookings, so either limit moves both.
local function declare(name, value)
  local before = gate[name]
  state_limit(name, value)
  if not before then return end
  local after = gate[name .. ':until'] > now and gate[name] or math.huge
  if after == math.huge then call('HDEL', GATE, name) end
  if after <= before then return end
  for _, booking in ipairs({'next_call', 'next_token'}) do
    if (gate[booking] or 0) > now then
      gate[booking] = now + (gate[booking] - now) * before / after
      call('HSET', GATE, booking, gate[booking])
    end
  end
end

declare('declared:rpm', ARGV[4])
declare('declared:tpm', ARGV[5])
local turn = math.max(now, gate.pause or 0)
local paused = math.ceil(turn - now)
if tonumber(ARGV[7]) ~= round or turn > now then
  turn = math.max(turn, gate.next_call or 0, gate.next_token or 0)
  local rate, tokens = math.min(limit('rpm'), gate.pace and gate.pace * speed_up(turn) or math.huge), limit('tpm')
  if turn - now > tonumber(ARGV[6]) then return {'later', math.ceil(turn - now), paused, round} end
  if rate < math.huge or tokens < math.huge or gate.alone then
    local next_call = turn + math.max(1000 / rate, gate.alone or 0)
    call('HSET', GATE, 'next_call', next_call, 'next_token', tokens < math.huge and turn + 1000 * ARGV[3] / tokens or 0)
    if gate.alone then call('HDEL', GATE, 'alone') end
  end
end
if turn > now then
  call('PEXPIRE', GATE, math.ceil(turn - now) + IDLE_LIFE)
  return {'wait', math.ceil(turn - now), paused, round}
end

-- The stretch forgets its older half from time to time, so that it follows a provider that changes.
local from, from_call = gate.from or now, gate.from_call or calls
if not gate.from or (now - from > 10000 and calls - from_call > 60) then
  call('HSET', GATE, 'from', (from + now) / 2, 'from_call', (from_call + calls) / 2, 'lost', (gate.lost or 0) / 2)
end
local renewed = now - (gate.renewed or 0) > 1000 and now or gate.renewed
call('HSET', GATE, 'calls', calls + 1, 'renewed', renewed)
if renewed == now then call('PEXPIRE', GATE, IDLE_LIFE) end
return {'go', 0, 0, round, calls + 1, (not gate.answered or limit('tpm') < math.huge) and 1 or 0}
