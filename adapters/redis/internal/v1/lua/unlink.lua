#!lua flags=allow-oom
-- Deletes the keys in ARGV.
return redis.call('UNLINK', unpack(ARGV))
