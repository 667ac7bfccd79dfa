#!lua flags=allow-oom
-- Sets the field ARGV[1] of the migration's hash to ARGV[3], if it is ARGV[2].
if (redis.call('HGET', KEYS[2], ARGV[1]) or '') == ARGV[2] then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
end
