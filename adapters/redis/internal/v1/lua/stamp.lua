#!lua flags=allow-oom
-- Gives a shard of the store version 2, if it has none or has ARGV[1]. Returns the one that it had.
local version = redis.call('HGET', KEYS[2], 'version')
if not version or version == ARGV[1] then
  redis.call('HSET', KEYS[2], 'version', '2')
end
return version
