-- The steps that scripts share to move a run along: opening waves, sending units, and ending.

local LANES = {'fleet', 'local'}
local UPLOAD_SECONDS = 600
local MOST_ARGUMENTS = 4000  -- Lua's stack holds 8,000.
local RECORD = {'state', 'spec', 'inputs', 'marks', 'results', 'held', 'tries', 'rows', 'row_ids', 'traces', 'closed'}
local BATCH_SECONDS = 30 * 24 * 3600  -- For so long a provider keeps a batch's replies.

local running, generation, lanes, width, variants, wave_pairs, batch

local function load_run(...)
  load('status', 'format', 'generation', 'stop', 'lanes', 'variants', 'total', 'wave_pairs', 'cursor', 'cap', 'hold',
       'leased', 'queued:fleet', 'queued:local', 'ready:fleet', 'ready:local', 'open_waves', 'tried', 'batch',
       'batch_revision', 'planned', ...)
  running = state.status == 'running' and state.format == '2'
  generation, lanes, batch = state.generation or '', state.lanes or '', state.batch
  width, variants, wave_pairs = #lanes, number('variants'), number('wave_pairs')
end

-- What the caller must tell Celery: chords to open, and units to send.
local opened, sends = {}, {}

local function lane_of(unit) return lanes:byte(unit % width + 1) == 108 and 'local' or 'fleet' end

local function queue_of(lane) return NS .. 'celery:' .. RUN .. ':' .. lane end

local function wave_of(unit)
  return generation .. '-' .. math.floor(unit / width / wave_pairs) * wave_pairs .. '-' .. wave_pairs
end

local function is_open(mark) return mark == '-' or mark == 'r' end

-- A retry of failures leaves alone what never ran.
local function is_wanted(mark) return mark == 'r' or (mark == '-' and not get('fallback')) end

-- The offsets of the wanted units among these marks. A ranking's row can be very wide, and have few of them.
local function wanted_in(marks)
  local offsets = {}
  for place, mark in marks:gmatch('()([-r])') do
    if is_wanted(mark) then offsets[#offsets + 1] = place - 1 end
  end
  return offsets
end

local function planned() return tonumber(state.planned) or number('total') end

-- In a batch run, how many units may run so far.
local function horizon() return math.min(number('horizon'), planned()) end

local function publish(event) call('PUBLISH', NS .. RUN .. ':events', event) end

local function finished() return number('decided') + number('failed') + number('traces') end

local function tries_of(unit)
  local entry = number('tried') > 0 and call('HGET', P .. 'tries', unit) or '0 0'
  local attempts, losses = entry:match('(%d+) (%d+)')
  return tonumber(attempts), tonumber(losses)
end

local function set_tries(unit, attempts, losses)
  add('tried', call('HSET', P .. 'tries', unit, attempts .. ' ' .. losses))
end

local function holds_lease(entry, token) return entry and entry:match('^l %d+ (.*)') == token end

local function drop_lease(unit)
  call('HDEL', UNITS, unit)
  add('leased', -1)
end

local function lose_lease(unit)
  local attempts, losses = tries_of(unit)
  drop_lease(unit)
  set_tries(unit, attempts, losses + 1)
end

-- Each unit that is queued or running, as {unit, "s" or "r" or "l", time}.
local function units_out()
  local found, flat = {}, call('HGETALL', UNITS)
  for i = 1, #flat, 2 do
    local phase, time = flat[i + 1]:match('(%a) (%d+)')
    found[#found + 1] = {tonumber(flat[i]), phase, tonumber(time)}
  end
  return found
end

local function make_ready(units)
  local by_lane = {fleet = {}, ['local'] = {}}
  for _, unit in ipairs(units) do
    local list = by_lane[lane_of(unit)]
    list[#list + 1] = unit
    list[#list + 1] = unit
  end
  for lane, list in pairs(by_lane) do
    for from = 1, #list, MOST_ARGUMENTS do
      local to = math.min(#list, from + MOST_ARGUMENTS - 1)
      add('ready:' .. lane, call('ZADD', P .. 'ready:' .. lane, unpack(list, from, to)))
    end
  end
end

local function leave_wave(wave)
  if call('HINCRBY', P .. 'waves', wave, -1) == 0 then call('ZADD', P .. 'full', now(), wave) end
end

-- Celery's own mark of a finished chord keeps a late member from bringing the chord's keys back.
local function drop_chord(wave)
  local chord = NS .. 'celery:celery-taskset-meta-' .. RUN .. '.' .. wave
  call('UNLINK', chord .. '.j', chord .. '.t', chord .. '.s', chord .. '.d')
  call('SET', chord .. '.c', 'done', 'EX', 300)
end

local function drop_queues()
  for _, lane in ipairs(LANES) do call('UNLINK', queue_of(lane), queue_of(lane) .. ':first') end
end

-- The outcomes of waves that are still open stay in Redis, and count as results.
local function drop_schedule()
  for _, name in ipairs({'full', 'ready:fleet', 'ready:local', 'units', 'parked'}) do call('UNLINK', P .. name) end
  if batch then call('UNLINK', P .. 'released') end
  for _, wave in ipairs(call('HKEYS', P .. 'waves')) do
    drop_chord(wave)
    if call('EXISTS', P .. 'wave:' .. wave) == 1 then
      call('RPUSH', P .. 'results', wave)
      call('SADD', P .. 'held', wave)
    end
  end
  call('UNLINK', P .. 'waves')
  drop_queues()
  for _, name in ipairs({'leased', 'queued:fleet', 'queued:local', 'ready:fleet', 'ready:local', 'open_waves'}) do
    set(name, false)
  end
end

local function each_key(command, ...)
  for _, wave in ipairs(call('SMEMBERS', P .. 'held')) do call(command, P .. 'wave:' .. wave, ...) end
  for _, name in ipairs(RECORD) do call(command, P .. name, ...) end
  for _, name in ipairs(state.batch_revision and {'batches', 'failed_at'} or {}) do call(command, P .. name, ...) end
end

-- An upload that its controller has left goes soon. An ended run is kept for as long as was asked.
local function set_expiry()
  save()
  local keep = math.max(number('keep'), state.batch_revision and number('open_batches') > 0 and BATCH_SECONDS or 0)
  each_key('EXPIRE', get('status') == 'uploading' and UPLOAD_SECONDS or keep)
end

-- From now on nothing is sent or claimed. The run ends when its last lease does. The first reason stands.
local function halt(reason, cause)
  if running and not state.stop then
    set('stop', reason)
    set('cause', cause)
  end
end

-- These units go to Celery. `phase` is "s", or "r" for those that were lost, which jump the queue.
local function send(units, phase)
  local fields, entry = {}, phase .. ' ' .. now()
  for _, unit in ipairs(units) do
    fields[#fields + 1] = unit
    fields[#fields + 1] = entry
    sends[#sends + 1] = {unit, phase == 'r' and 1 or 0}
    add('queued:' .. lane_of(unit), 1)
  end
  call('HSET', UNITS, unpack(fields))
end

local function open_wave()
  local start, size, ready = number('cursor'), 0, {}
  local marks = call('GETRANGE', MARKS, start, start + wave_pairs * width - 1)
  local released = batch and call('GETRANGE', P .. 'released', start, start + #marks - 1)
  for _, offset in ipairs(wanted_in(marks)) do
    local column = offset % width
    local may_run = column < variants or not marks:sub(offset - column + 1, offset - column + variants):find('[-r]')
    if batch and may_run then
      may_run = released:sub(offset + 1, offset + 1) == '1' or
                batch:sub(column + 1, column + 1) == 'd' and start + offset < horizon() and not get('closing')
    end
    if may_run then ready[#ready + 1] = start + offset end
    if may_run or not batch then size = size + 1 end
  end
  add('cursor', wave_pairs * width)
  if size > 0 then
    make_ready(ready)
    call('HSET', P .. 'waves', wave_of(start), size)
    add('open_waves', 1)
    opened[#opened + 1] = {wave_of(start), size}
  end
end

-- Every running or parked unit may be the one that keeps its wave open. The last bound keeps a run whose units all
-- park from pouring into Redis.
local function may_open_wave()
  local spare = 8 + number('leased') - number('open_waves')
  local has_more = number('cursor') < (batch and number('total') or planned())
  return has_more and (spare > 0 or spare + math.min(call('ZCARD', P .. 'parked'), 1000) > 0)
end

-- Keep each lane's queue half as deep as the run is wide at this moment. That fills any number of slots without
-- counting them, and since workers take from the runs' queues in turn, no run waits behind another.
local function release()
  if state.hold and number('hold') > now() then return end
  local leased, cap = number('leased'), number('cap')
  local depth = math.min(math.max(32, math.floor(leased / 2)), 2000)
  for _, lane in ipairs(LANES) do
    local room = cap > 0 and cap - leased - number('queued:fleet') - number('queued:local') or math.huge
    local queued, ready = number('queued:' .. lane), 'ready:' .. lane
    -- Topping up only a half-empty queue makes senders work in batches.
    if room > 0 and queued <= depth / 2 and lanes:find(lane:sub(1, 1)) then
      local wanted, units = math.min(room, depth - queued), {}
      while number(ready) < wanted and may_open_wave() do open_wave() end
      if number(ready) > 0 then
        local taken = call('ZPOPMIN', P .. ready, wanted)
        for i = 1, #taken, 2 do units[#units + 1] = tonumber(taken[i]) end
        add(ready, -#units)
        send(units, 's')
      end
    end
  end
end

-- Turn the marks `from` into `to`, and move the counts of failed cases and of traces by `step` for each.
local function remark(from, to, step)
  local marks = call('GET', MARKS):gsub('()' .. from, function(place)
    add((place - 1) % width < variants and 'traces' or 'failed', step)
    return to
  end)
  call('SET', MARKS, marks, 'KEEPTTL')
end

local function finish(by)
  local stop, status = state.stop, 'complete'
  if get('fallback') then remark('r', 'f', 1) end  -- A retry that was stopped leaves those failures as they were.
  local decided, failed = number('decided'), number('failed')
  local faults = failed - number('excused')
  if stop == 'failed' or call('GET', MARKS):find('[-r]') then
    status = stop or state.fallback or 'failed'
  elseif faults >= 20 and faults >= 19 * decided then
    status = 'failed'
    set('cause', 'Nearly every case failed. The latest: ' .. (get('latest') or ''))
  else
    set('cause', false)
  end
  running = false
  set('status', status)
  set('ended_at', now())
  set('finished_by', by)
  add('duration_ms', math.max(0, now() - number('resumed_at')))
  call('HSET', NS .. 'live', RUN, '')
  drop_schedule()
  report_totals()
  set_expiry()
  publish(string.format('{"type": "PairwiseCompleted", %s, "status": "%s", "done": %d, "failed": %d}',
                        get('event'), status, decided, failed))
end

local function is_through() return number('cursor') >= number('total') and number('open_waves') == 0 end

-- It is a time, so that it also grows from a run that Redis has lost to the one that is rebuilt.
local function next_generation()
  generation = string.format('%d', math.max(now(), number('generation') + 1))
  set('generation', generation)
end

-- A batch run goes over its grid again whenever more units may run. What it has paid for it collects before it ends,
-- unless it has failed or its controller has left.
local function advance_batch_run()
  local stop = state.stop
  if stop and number('leased') == 0 and get('batch_revision') and not get('closing') and
      (stop == 'budget_exhausted' or stop == 'stopped_early' or get('recall')) then
    drop_schedule()
    set('closing', get('recall') and 'cancelled' or stop)
    set('stop', false)
    set('cursor', get('total'))
    set('again', 1)
  end
  if not state.stop and get('again') and is_through() and not batch:find('?', 1, true) then
    next_generation()
    set('cursor', 0)
    set('again', false)
  end
end

-- Every script that changes the schedule ends here. `overdue` lists waves for the caller to close.
local function advance(by, overdue)
  if running and batch then advance_batch_run() end
  if running and not state.stop then release() end
  if running and (state.stop and number('leased') == 0 or not batch and is_through()) then finish(by) end
  return {generation, wave_pairs, opened, sends, running and overdue or {}}
end
