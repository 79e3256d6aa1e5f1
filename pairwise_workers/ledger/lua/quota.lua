-- The opening of the quota scripts. One hash for each endpoint and model, <namespace>:quota:<digest>, for all runs:
--
--   next_call, next_token   when the next call may go, by each limit. Calls are spaced evenly, with no bursts
--   pause                   no call goes before this time
--   <source>:rpm, :tpm      a limit that a run `declared` or the provider's `headers` gave, and its `:until`
--   round                   counts the corrections of `rate`. A 429 for a call of an earlier round is old news
--   rate                    calls a second, as learned from 429s. Absent until the first one
--   since, sent             when the round began, and the calls let through in it
--   answered                whether any call has been answered
--   renewed                 when the hash's life was last extended
local call, GATE = redis.call, ARGV[1]
local clock = call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local MARGIN, LIMIT_LIFE, IDLE_LIFE = 0.98, 60000, 600000

local gate, flat = {}, call('HGETALL', GATE)
for i = 1, #flat, 2 do gate[flat[i]] = tonumber(flat[i + 1]) end
local round, sent, since = gate.round or 0, gate.sent or 0, gate.since or now

local function limit(unit)
  local least = math.huge
  for _, source in ipairs({'declared:', 'headers:'}) do
    if (gate[source .. unit .. ':until'] or 0) > now then least = math.min(least, gate[source .. unit] * MARGIN) end
  end
  return least / 60
end

-- The lowest limit stands for as long as someone keeps stating it.
local function state_limit(name, value)
  value = tonumber(value)
  if value > 0 and ((gate[name .. ':until'] or 0) <= now or value <= gate[name]) then
    gate[name], gate[name .. ':until'] = value, now + LIMIT_LIFE
    call('HSET', GATE, name, value, name .. ':until', now + LIMIT_LIFE)
  end
end

-- The learned rate creeps up while nothing is refused, and then ever faster, in case the limit has been raised.
local function learned_rate()
  if not gate.rate then return math.huge end
  local calm = math.min((now - since) / 1000, sent / 3)
  return gate.rate * (1 + 0.0004 * sent + (calm / 20) ^ 3)
end
