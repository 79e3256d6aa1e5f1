-- Ask to make a call. ARGV: gate, the run's state key, tokens, rpm, tpm, longest wait, round of a turn already booked.
-- Returns "go", "wait" (a turn is booked), "later" (nothing is booked) or "stop"; the wait; the round;
-- and with a "go", 1 if the quota needs to hear of the answer even when its headers say nothing.
local run = call('HMGET', ARGV[2], 'status', 'stop', 'max_tokens', 'spent_tokens', 'max_cost', 'spent_cost')
if run[1] ~= 'running' or run[2] then return {'stop', 0, 0} end
for i, name in pairs({[3] = 'max_tokens', [5] = 'max_cost'}) do
  if tonumber(run[i]) > 0 and (tonumber(run[i + 1]) or 0) >= tonumber(run[i]) then
    call('HSET', ARGV[2], 'stop', 'budget_exhausted', 'cause', 'The run has spent its ' .. name .. '.')
    return {'stop', 0, 0}
  end
end

state_limit('declared:rpm', ARGV[4])
state_limit('declared:tpm', ARGV[5])
local turn = math.max(now, gate.pause or 0)
if tonumber(ARGV[7]) ~= round or turn > now then
  local calls, tokens = math.min(limit('rpm'), learned_rate()), limit('tpm')
  turn = math.max(turn, gate.next_call or 0, gate.next_token or 0)
  if turn - now > tonumber(ARGV[6]) then return {'later', math.ceil(turn - now), round} end
  if calls < math.huge or tokens < math.huge then
    call('HSET', GATE, 'next_call', turn + 1000 / calls, 'next_token', turn + 1000 * ARGV[3] / tokens)
  end
end
if turn > now then
  call('PEXPIRE', GATE, math.ceil(turn - now) + IDLE_LIFE)
  return {'wait', math.ceil(turn - now), round}
end

-- Until the first 429, count over the last few seconds only: that is the rate to start from.
if not gate.rate and now - since > 10000 then since, sent = now, 0 end
local renewed = now - (gate.renewed or 0) > 1000 and now or gate.renewed
call('HSET', GATE, 'since', since, 'sent', sent + 1, 'renewed', renewed)
if renewed == now then call('PEXPIRE', GATE, IDLE_LIFE) end
return {'go', 0, round, (not gate.answered or limit('tpm') < math.huge) and 1 or 0}
