-- The opening of the quota scripts. One hash for each endpoint and model, <namespace>:quota:<digest>, for all runs:
--
--   next_call, next_token   when the next call may go, by each limit. Calls are spaced evenly, with no bursts
--   pause                   no call goes before this time
--   <source>:rpm, :tpm      a limit that a run `declared` or the provider's `headers` gave, and its `:until`
--   calls                   how many have been let through. It gives each its number
--   pace                    calls a second, as learned from 429s. Absent until they have come thick enough to matter
--   round, began, first     counts the corrections of `pace`; the time of the last, and `calls` then
--   from, from_call, lost   the stretch over which the accepted rate is being measured, and its 429s
--   doubt                   present if `pace` may well be too low, so that it rises sooner
--   alone                   the next call is a probe: how long the one after it waits
--   answered                whether any call has been answered
--   renewed                 when the hash's life was last extended
--
-- `refused.lua` keeps a few more for itself.
local call, GATE = redis.call, ARGV[1]
local clock = call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local MARGIN, LIMIT_LIFE, IDLE_LIFE = 0.98, 60000, 600000

local gate, flat = {}, call('HGETALL', GATE)
for i = 1, #flat, 2 do gate[flat[i]] = tonumber(flat[i + 1]) end
local round, calls, first = gate.round or 0, gate.calls or 0, gate.first or 0

local function limit(unit)
  local least = math.huge
  for _, source in ipairs({'declared:', 'headers:'}) do
    if (gate[source .. unit .. ':until'] or 0) > now then least = math.min(least, gate[source .. unit] * MARGIN) end
  end
  return least / 60
end

-- The lowest declared limit stands for as long as someone keeps stating it. Of the headers', the latest does.
local function state_limit(name, value)
  value = tonumber(value)
  if value > 0 and ((gate[name .. ':until'] or 0) <= now or value <= gate[name] or name:find('^headers')) then
    gate[name], gate[name .. ':until'] = value, now + LIMIT_LIFE
    call('HSET', GATE, name, value, name .. ':until', now + LIMIT_LIFE)
  end
end

-- A round begins a little below the learned pace and passes it in three seconds. While nothing is refused it rises ever
-- faster, in case the limit has been raised, or was never one.
local function speed_up(time)
  local calm = math.min((time - gate.began) / 1000, (calls - first) / 10, 100)
  return 0.97 + 0.01 * calm + 0.002 * math.exp(gate.doubt and 1.5 * calm or calm / 2)
end
