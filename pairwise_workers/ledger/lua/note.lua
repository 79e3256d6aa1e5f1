-- Set fields of a running run's state. ARGV: generation, then the fields.
load('status', 'generation')
if state.status == 'running' and state.generation == ARGV[3] then
  go_on_if_full()
  set_arguments(4)
end
