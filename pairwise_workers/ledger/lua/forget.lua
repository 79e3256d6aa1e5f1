-- Free a run's keys. ARGV: "traces" for those of a run that has nothing left to do, or "all".
load_run()
if ARGV[3] == 'all' then
  go_on_if_full()
  drop_format_1()
  drop_schedule()
  report_totals()
  each_key('UNLINK')
  changed = {}
  call('ZREM', NS .. 'runs', RUN)
  call('HDEL', NS .. 'live', RUN)
elseif state.status == 'complete' and number('failed') + number('skipped') == 0 then
  call('UNLINK', P .. 'rows', P .. 'row_ids', P .. 'traces', P .. 'pairs', P .. 'ids', P .. 'produced')
  set('freed', 1)
end
