-- The opening of every script on a run: the key schema, and access to the run's state.
--
-- Keys of one run, below <namespace>:run:<run_id>: (format 2, recorded in `state`)
--
--   state          hash    status, generation, counters, limits, usage, and the shape of the grid of units
--   spec, inputs   string  the RunSpec, and what reading and pairing found
--   marks          string  a byte for each unit: `Mark` in model/outcome.py
--   wave:<name>    hash    unit -> its outcome, until the wave has been moved to the storage. A wave's name is
--                          <generation>-<position of its first pair>-<pairs>
--   results        list    the names of the waves that have ended. Their outcomes are the result
--   held           set     those of them that a stop cut short. They stay until read, so stopping needs no storage
--   tries          hash    unit -> "<attempts used> <leases lost>", for the few that have either
--
-- While the run is running:
--
--   waves          hash    name of an open wave -> units that still lack an outcome
--   full           zset    open waves that lack nothing, by the time they filled
--
-- A unit of an open wave that has no outcome is in one of these, or else waits for its pair's traces:
--
--   ready:<lane>   zset    may be sent; by unit number
--   units          hash    unit -> "s <sent at>" in a Celery queue, "r <sent at>" in the queue that goes first,
--                          or "l <end of its lease> <token>" while it runs
--   parked         zset    waiting without a slot; by the time it is due
--
-- Only in a batch run. It has a unit in a wave only once that can run, and goes over its grid once a generation:
--
--   released       string  "1" for each unit whose replies have all come
--   batches        hash    name -> a batch that has ended: `Batch` in batches.py
--   failed_at      hash    unit -> when it last failed. A retry uses no reply from before that
--   state          also    batch:<name>   a batch that is out. What it has reserved counts as spent
--                          batch          a letter for each column: "b" batched, "d" direct, "?" not yet known
--                          horizon        how many units may run so far; `again` asks for another generation
--                          driver:<lane>  "<end of its lease> <token>" of the one worker that handles the batches
--                          lost_since:<lane>  from when on the provider may have batches that the run does not know
--                          closing        the status to end with, once the batches have been collected
--
-- Only in a ranking that looks for the best:
--
--   state          also    planned        how many units `plan.lua` has decided on. No other may run
--                          skipped, skipped_traces  how many of those it left out
--
-- Only where Redis is also the run's storage (storage/in_redis.py):
--
--   rows, row_ids  hash    position -> the encoded pair; position -> its task id
--   traces         hash    name -> a trace that a variant produced, or some replies of a batch
--   closed         hash    name of a wave -> its outcomes, compressed
--
-- Keys of the fleet, below <namespace>:
--
--   runs           zset    every run, by the time it was created
--   live           hash    run -> revision of its spec; empty for a run that has just ended. Runs of format 1 are
--                          in `active`, so that no worker ever sweeps a run of the other format
--   birth          string  a random id of Redis's data. If it changes, Redis has lost them
--   totals         hash    counters for the metrics, over all runs ever
--   charges        zset    the ids of the latest charges, so that a repeated command charges once
--   watched        string  there while Flower is
--   celery:*               Celery's own. A run's queues are <run_id>:<lane> and <run_id>:<lane>:first
--
-- `workers.lua`, `quota.lua` and `cache.lua` describe theirs. Times are Redis's own, in milliseconds.
-- Any script may run twice, because a client repeats a command whose reply it did not get.

local NS, RUN = ARGV[1] .. ':', ARGV[2]
local P = NS .. 'run:' .. RUN .. ':'
local STATE, MARKS, UNITS = P .. 'state', P .. 'marks', P .. 'units'
local call = redis.call

-- A script reads the fields of `state` with one command, and `save` writes its changes with another.
local state, changed = {}, {}

local function load(...)
  local names = {...}
  for i, value in ipairs(call('HMGET', STATE, ...)) do state[names[i]] = value end
end

local function get(name)
  if state[name] == nil then state[name] = call('HGET', STATE, name) end
  return state[name]
end

local function number(name) return tonumber(get(name)) or 0 end

-- The value false removes the field.
local function set(name, value) state[name], changed[name] = value, true end

local function add(name, amount)
  set(name, number(name) + amount)
  return state[name]
end

local function set_arguments(from)
  for i = from, #ARGV, 2 do set(ARGV[i], ARGV[i + 1]) end
end

local function save()
  local fields, removed = {}, {}
  for name in pairs(changed) do
    if state[name] then
      fields[#fields + 1] = name
      fields[#fields + 1] = state[name]
    else
      removed[#removed + 1] = name
    end
  end
  if #removed > 0 then call('HDEL', STATE, unpack(removed)) end
  if #fields > 0 then call('HSET', STATE, unpack(fields)) end
  changed = {}
end

local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

-- A full Redis refuses a script's first write, unless that is a removal. So new work waits for room, while the
-- scripts that call this go on: those that record work in flight, and those that stop a run.
local function go_on_if_full() call('HDEL', STATE, '') end

-- The fleet's totals get these at the next sweep, which spares each case several commands.
local function count(amounts)
  local waiting = cjson.decode(get('totals') or '{}')
  for name, amount in pairs(amounts) do waiting[name] = (waiting[name] or 0) + amount end
  set('totals', cjson.encode(waiting))
end

local function report_totals()
  if not get('totals') then return end
  for name, amount in pairs(cjson.decode(state.totals)) do call('HINCRBY', NS .. 'totals', name, amount) end
  set('totals', false)
  call('ZREMRANGEBYRANK', NS .. 'charges', 0, -20001)
end
