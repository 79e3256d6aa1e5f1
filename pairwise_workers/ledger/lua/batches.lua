-- The steps that the scripts on a batch run's journal share.

-- The revision is a time, so that a Redis which goes on from an older copy gives none out twice.
local function note_change() set('batch_revision', math.max(now(), number('batch_revision') + 1)) end

-- With a record, the batch is out and its reservation counts as spent. With false, it no longer is.
local function put_open_batch(name, record)
  for sign, text in pairs({[-1] = get('batch:' .. name), [1] = record}) do
    if text then
      local fields = cjson.decode(text)
      add('open_batches', sign)
      for _, what in ipairs({'cost', 'tokens'}) do
        add('reserved_' .. what, sign * fields['reserved_' .. what])
        add('spent_' .. what, sign * fields['reserved_' .. what])
      end
    end
  end
  set('batch:' .. name, record)
  note_change()
end

local function is_over_budget()
  for _, what in ipairs({'cost', 'tokens'}) do
    if number('max_' .. what) > 0 and number('spent_' .. what) >= number('max_' .. what) then return true end
  end
  return false
end
