-- Returns the time and the records whose keys are in ARGV.

return {now, ARGV[1] and call('MGET', unpack(ARGV)) or {}}
