-- Returns the strings whose keys are in ARGV.

return redis.call('MGET', unpack(ARGV))
