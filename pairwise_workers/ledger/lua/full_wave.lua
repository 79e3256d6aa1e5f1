-- The outcomes of an open wave, once it has them all. ARGV: its name.
if call('HGET', P .. 'waves', ARGV[3]) == '0' then return call('HVALS', P .. 'wave:' .. ARGV[3]) end
return nil
