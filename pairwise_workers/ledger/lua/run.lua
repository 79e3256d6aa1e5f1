-- The opening of every script on a run: the key schema, and the steps that scripts share.
--
-- Keys of one run, below <namespace>:run:<run_id>: (format 1, recorded in `state`)
--
--   state          hash    status, epoch, counters, limits, and the shape of the grid of units
--   spec, inputs   string  the RunSpec, and what pairing found
--   pairs, ids     hash    position -> the encoded pair; position -> its task id
--   produced       hash    unit -> the trace that a variant produced
--   marks          string  a byte for each unit: - to do, r to redo, or its outcome's mark (a b t f p)
--   log            stream  every outcome, in order of arrival. Pub/sub mirrors it
--   failures       hash    unit -> the id of its entry in `log`
--   fresh          hash    unit -> an outcome whose wave is still open
--   parts          list    the result: a compressed block of outcomes for each closed wave
--   usage          hash    <column>:<counter> -> what has been spent
--   waves          hash    open wave -> units that still lack an outcome
--   full           zset    open waves that lack nothing, by the time they filled
--   tries, losses  hash    unit -> attempts used; unit -> leases lost
--
-- A unit of an open wave that has no outcome is in one of these, or else waits for its pair's traces:
--
--   ready:<lane>   zset    may be sent; by unit number
--   sent:<lane>    zset    in a Celery queue; by the time it was sent
--   leases         zset    running; by the time its lease ends. `owners` has the lease's token
--   delayed        zset    backing off; by the time it is due
--
-- Keys of the fleet, below <namespace>:
--
--   runs           zset    every run, by the time it was created
--   active         hash    run -> revision of its spec; empty for a run that has just ended
--   birth          string  a random token. If it changes, Redis has lost its data
--   totals         hash    counters for the metrics, over all runs ever
--   charged        zset    the ids of the latest charges, so that a repeated command charges once
--   watched        string  there while Flower is
--   celery:*               Celery's own. A run's queues are <run_id>:<lane> and <run_id>:<lane>:first
--
-- `fleet.py`, `quota.lua` and `cache.lua` describe theirs. Times are Redis's own, in milliseconds.
-- Any script may run twice, because a client repeats a command whose reply it did not get.

local NS, RUN = ARGV[1] .. ':', ARGV[2]
local P = NS .. 'run:' .. RUN .. ':'
local STATE, MARKS = P .. 'state', P .. 'marks'
local call = redis.call
local LANES = {'fleet', 'local'}
local SCHEDULE = {'waves', 'full', 'ready:fleet', 'ready:local', 'sent:fleet', 'sent:local', 'leases', 'owners',
                  'delayed', 'tries'}
local RECORD = {'state', 'spec', 'inputs', 'pairs', 'ids', 'produced', 'marks', 'log', 'failures', 'fresh', 'parts',
                'usage', 'losses'}

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local fields = call('HMGET', STATE, 'status', 'epoch', 'stop', 'revision', 'lanes', 'variants', 'total', 'wave_size',
                    'cursor', 'cap', 'hold')
local status, epoch, stop, revision, lanes = fields[1], fields[2], fields[3], fields[4], fields[5] or ''
local variants, total, wave_size = tonumber(fields[6]), tonumber(fields[7]), tonumber(fields[8])
local cursor, cap, hold = tonumber(fields[9]), tonumber(fields[10]), tonumber(fields[11]) or 0
local width = #lanes

-- What the caller must tell Celery: chords to open, and units to send.
local opened, sends = {}, {}

local function lane_of(unit)
  return lanes:byte(unit % width + 1) == 108 and 'local' or 'fleet'
end

local function queue_of(lane)
  return NS .. 'celery:' .. RUN .. ':' .. lane
end

local function is_open(mark)
  return mark == '-' or mark == 'r'
end

local function publish(event)
  call('PUBLISH', NS .. RUN .. ':events', event)
end

local function drop_queues()
  for _, lane in ipairs(LANES) do call('UNLINK', queue_of(lane), queue_of(lane) .. ':first') end
end

local function drop_schedule()
  for _, name in ipairs(SCHEDULE) do call('UNLINK', P .. name) end
  drop_queues()
end

local function keep_record(seconds)
  for _, name in ipairs(RECORD) do
    if seconds then call('EXPIRE', P .. name, seconds) else call('PERSIST', P .. name) end
  end
end

local function drop_lease(unit)
  call('ZREM', P .. 'leases', unit)
  call('HDEL', P .. 'owners', unit)
end

-- From now on nothing is sent or claimed. The run ends when its last lease does. The first reason stands.
local function halt(reason, cause)
  if status == 'running' and not stop then
    stop = reason
    call('HSET', STATE, 'stop', reason, 'cause', cause)
  end
end

local function send(unit, first)
  call('ZADD', P .. 'sent:' .. lane_of(unit), now, unit)
  sends[#sends + 1] = {unit, call('HGET', P .. 'ids', math.floor(unit / width)) or '', first}
end

local function open_wave()
  local wave, start = cursor / wave_size, cursor
  local marks = call('GETRANGE', MARKS, start, start + wave_size - 1)
  local redo_only = call('HEXISTS', STATE, 'fallback') == 1
  local size, ready = 0, {fleet = {}, ['local'] = {}}
  for offset = 0, #marks - 1 do
    local mark, column = marks:sub(offset + 1, offset + 1), offset % width
    if mark == 'r' or (mark == '-' and not redo_only) then
      size = size + 1
      local row = offset - column
      if column < variants or not marks:sub(row + 1, row + variants):find('[-r]') then
        local list = ready[lane_of(offset)]
        list[#list + 1] = start + offset
        list[#list + 1] = start + offset
      end
    end
  end
  for lane, list in pairs(ready) do
    if #list > 0 then call('ZADD', P .. 'ready:' .. lane, unpack(list)) end
  end
  cursor = start + wave_size
  call('HSET', STATE, 'cursor', cursor)
  if size > 0 then
    call('HSET', P .. 'waves', wave, size)
    opened[#opened + 1] = {wave, size}
  end
end

-- Keep each lane's queue half as deep as the run is wide at this moment. That fills any number of slots without
-- counting them, and since workers take from the runs' queues in turn, no run waits behind another.
local function release()
  if hold > now then return end
  local leased = call('ZCARD', P .. 'leases')
  local depth = math.min(math.max(32, math.floor(leased / 2)), 2000)
  local queued = {fleet = call('ZCARD', P .. 'sent:fleet'), ['local'] = call('ZCARD', P .. 'sent:local')}
  local room = cap > 0 and cap - leased - queued.fleet - queued['local'] or math.huge
  for _, lane in ipairs(LANES) do
    -- Topping up only a half-empty queue makes senders work in batches.
    if room > 0 and queued[lane] <= depth / 2 and lanes:find(lane:sub(1, 1)) then
      local ready, wanted = P .. 'ready:' .. lane, math.min(room, depth - queued[lane])
      -- Every running unit may be the straggler that keeps a wave open.
      while cursor < total and call('ZCARD', ready) < wanted and call('HLEN', P .. 'waves') < 8 + leased do
        open_wave()
      end
      local taken = call('ZPOPMIN', ready, wanted)
      for i = 1, #taken, 2 do send(tonumber(taken[i]), 0) end
      room = room - #taken / 2
    end
  end
end

local function finish(by)
  local state = call('HMGET', STATE, 'decided', 'failed', 'excused', 'resumed_at', 'keep', 'event', 'fallback', 'latest')
  local decided, failed = tonumber(state[1]) or 0, tonumber(state[2]) or 0
  local faults = failed - (tonumber(state[3]) or 0)
  if call('GET', MARKS):find('[-r]') then
    status = stop or state[7] or 'failed'
  elseif stop == 'failed' then
    status = stop
  elseif faults >= 20 and faults >= 19 * decided then
    status = 'failed'
    call('HSET', STATE, 'cause', 'Nearly every case failed. The latest: ' .. (state[8] or ''))
  else
    status = 'complete'
    call('HDEL', STATE, 'cause')
  end
  call('HSET', STATE, 'status', status, 'ended_at', now, 'finished_by', by)
  call('HINCRBY', STATE, 'duration_ms', math.max(0, now - state[4]))
  call('HSET', NS .. 'active', RUN, '')
  drop_schedule()
  keep_record(state[5])
  -- An entry with no outcome wakes whoever is waiting on the log.
  call('XADD', P .. 'log', '*', 'o', '')
  call('EXPIRE', P .. 'log', state[5])
  publish(string.format('{"type": "PairwiseCompleted", %s, "status": "%s", "done": %d, "failed": %d}',
                        state[6], status, decided, failed))
end

-- Every script that changes the schedule ends here. `overdue` lists waves for the caller to close.
local function advance(by, overdue)
  overdue = overdue or {}
  if status == 'running' then
    if not stop then release() end
    local drained = stop and call('ZCARD', P .. 'leases') == 0
    if drained then overdue = call('HKEYS', P .. 'waves') end
    if (drained or (not stop and cursor >= total)) and call('EXISTS', P .. 'waves') == 0 then finish(by) end
  end
  return {epoch or '', wave_size or 1, opened, sends, overdue}
end
