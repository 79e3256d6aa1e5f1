-- A call got a 429. ARGV: gate, the call's round, Retry-After or -1, rpm and tpm from its headers.
-- Returns 1 if the refusal was our own doing: the endpoint works, and the call went out at a pace since corrected.
-- The refused case waits as long as it was told. The fleet asks again after a minute, in case that no longer holds.
local SHORT_ROUND, LONGEST_PAUSE, PROBE_AFTER = 30, 8000, 60000
local pause, accepted = tonumber(ARGV[3]), math.max(0, sent - 1)
state_limit('headers:rpm', ARGV[4])
state_limit('headers:tpm', ARGV[5])

if tonumber(ARGV[2]) == round then
  local seconds, rate, best = (now - since) / 1000, gate.rate, gate.best or 0
  -- The provider's allowance was empty at both ends of the round, so what it accepted in between is its rate,
  -- or less if some of the allowance ran over during a pause.
  local measured = accepted / math.max(seconds, 0.001)
  local blanks = accepted == 0 and (gate.blanks or 0) + 1 or 0
  if not rate then
    rate = math.max(1, accepted / math.max(seconds, 1))
  elseif accepted >= SHORT_ROUND then
    rate, best = math.max(measured, 0.9 * learned_rate()), 0
  elseif accepted > 0 then
    -- Far too fast, or the 429s have nothing to do with speed. `best` stops the second kind from ending in a crawl.
    best = math.max(best, math.min(measured, rate))
    rate = math.max(math.min(measured, rate), 0.7 * rate, 0.5 * best)
  end
  -- A window has filled, and the provider does not say for how long. Probe with one call at a time.
  if pause < 0 and blanks > 0 and gate.answered then pause = math.min(LONGEST_PAUSE, 50 * 2 ^ blanks) end
  -- A new round voids the turns already booked.
  local restart = now + 1000 / math.min(rate, limit('rpm'))
  call('HSET', GATE, 'rate', rate, 'best', best, 'blanks', blanks, 'round', round + 1, 'since', now, 'sent', 0,
       'next_call', restart, 'next_token', math.min(gate.next_token or 0, now + 2000))
end
if pause > 0 then call('HSET', GATE, 'pause', math.max(gate.pause or 0, now + math.min(pause, PROBE_AFTER))) end
call('PEXPIRE', GATE, math.ceil(math.max(pause, 0)) + IDLE_LIFE)
return gate.answered and tonumber(ARGV[2]) ~= round and 1 or 0
