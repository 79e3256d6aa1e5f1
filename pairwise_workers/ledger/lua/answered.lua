-- A call was answered. ARGV: gate, tokens used beyond those booked, and the rpm and tpm that its headers gave.
if #flat == 0 then return end
call('HSET', GATE, 'answered', 1)
state_limit('headers:rpm', ARGV[3])
state_limit('headers:tpm', ARGV[4])
if gate.next_token then call('HSET', GATE, 'next_token', gate.next_token + 1000 * ARGV[2] / limit('tpm')) end
