-- What the batch driver of a lane says to the ledger. ARGV: the lane, the driver's token, the step, then the step's own.
-- Returns nil if the run has stopped, the lane has another driver, or the step has come too late.
load_run()
local lane, token, step = ARGV[3], ARGV[4], ARGV[5]
if not running or not batch then return nil end
local lease_end, holder = (get('driver:' .. lane) or '0 '):match('(%d+) (.*)')
local is_free = step == 'lease' and tonumber(lease_end) <= now() and get('revision') == ARGV[7]
if holder ~= token and not is_free then return nil end
go_on_if_full()

local steps = {}

-- How long it is to last, and the revision of the spec that the driver has.
function steps.lease()
  set('driver:' .. lane, now() + ARGV[6] .. ' ' .. token)
  return get('revision') == ARGV[7]
end

-- For each column "b" if its calls go in batches, "d" if they do not, and "?" if it is the other lane's.
function steps.declare()
  batch = batch:gsub('()%?', function(column) return ARGV[6]:sub(column, column) end)
  set('batch', batch)
  set('lost_since:' .. lane, false)
  set('again', 1)
  return true
end

-- The id of Redis's process. Another one may have begun from an older copy of the data, which lacks some batches.
function steps.server()
  local seen_at, id = get('server:' .. lane):match('(%d+) (.*)')
  if id ~= ARGV[6] and not get('lost_since:' .. lane) then set('lost_since:' .. lane, seen_at) end
  set('server:' .. lane, now() .. ' ' .. ARGV[6])
  return true
end

-- Why the provider cannot be reached, or "".
function steps.report()
  set('trouble:' .. lane, ARGV[6] ~= '' and ARGV[6])
  return true
end

-- A batch that is out: its name, its record, and "1" if money is about to be spent on it.
function steps.open()
  if ARGV[8] == '1' and (state.stop or get('closing') or get('lost_since:' .. lane)) then return false end
  if call('HEXISTS', P .. 'batches', ARGV[6]) == 0 then put_open_batch(ARGV[6], ARGV[7]) end
  return true
end

-- A batch that has ended: its name, its record or "" to forget it, then a column, counter and amount for its bill.
function steps.close()
  for i = 8, get('batch:' .. ARGV[6]) and #ARGV or 0, 3 do
    local counter, amount = ARGV[i + 1], tonumber(ARGV[i + 2])
    add('usage:' .. ARGV[i] .. ':' .. counter, amount)
    count({[counter] = amount})
    if counter == 'nanodollars' then add('spent_cost', amount) end
    if counter == 'input_tokens' or counter == 'output_tokens' then add('spent_tokens', amount) end
  end
  put_open_batch(ARGV[6], false)
  if ARGV[7] ~= '' then call('HSET', P .. 'batches', ARGV[6], ARGV[7]) end
  return true
end

-- These units lack no reply.
function steps.release()
  for i = 6, #ARGV do call('SETRANGE', P .. 'released', ARGV[i], '1') end
  set('again', 1)
  return true
end

-- The lane had nothing left to do in this generation. Then how many units the run may go on to, if it has more.
function steps.done()
  if generation ~= ARGV[6] or state.stop or get('again') or not is_through() then return false end
  set('done:' .. lane, generation)
  for _, other in ipairs(LANES) do
    if lanes:find(other:sub(1, 1)) and get('done:' .. other) ~= generation then return true end
  end
  local closing = get('closing')
  if closing == 'budget_exhausted' and not is_over_budget() then  -- The batches cost less than was reserved.
    set('closing', false)
    set('cause', false)
  elseif closing or horizon() >= number('total') then
    set('stop', closing)
    finish('driver')
    return true
  else
    set('horizon', ARGV[7])
  end
  set('again', 1)
  return true
end

if not steps[step]() then return nil end
return step == 'lease' and 1 or advance('driver')
