-- Set fields of a running run's state. ARGV: epoch, then the fields.
if status == 'running' and epoch == ARGV[3] then call('HSET', STATE, unpack(ARGV, 4)) end
