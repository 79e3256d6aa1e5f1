-- Free a run's keys. ARGV: "traces" for those of a run that has nothing left to do, or "all".
if ARGV[3] == 'all' then
  drop_schedule()
  for _, name in ipairs(RECORD) do call('UNLINK', P .. name) end
  call('ZREM', NS .. 'runs', RUN)
  call('HDEL', NS .. 'active', RUN)
elseif status == 'complete' and call('EXISTS', P .. 'failures') == 0 then
  call('UNLINK', P .. 'pairs', P .. 'ids', P .. 'produced')
end
