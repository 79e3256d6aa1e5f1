-- The keys of a run of format 1, beside `state`, `spec`, `inputs` and `marks`, which both formats have.
local FORMAT_1_RECORD = {'pairs', 'ids', 'produced', 'log', 'failures', 'fresh', 'parts', 'usage', 'losses'}

local function drop_format_1_schedule()
  for _, name in ipairs({'waves', 'full', 'ready:fleet', 'ready:local', 'sent:fleet', 'sent:local', 'leases', 'owners',
                         'delayed', 'tries'}) do
    call('UNLINK', P .. name)
  end
  drop_queues()
end

local function drop_format_1()
  if state.format ~= '1' then return end
  drop_format_1_schedule()
  for _, name in ipairs(FORMAT_1_RECORD) do call('UNLINK', P .. name) end
  call('HDEL', NS .. 'active', RUN)
end
