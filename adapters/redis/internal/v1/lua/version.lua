#!lua flags=no-writes
-- Returns the version of a queue or a shard, or nothing; and 1 if a queue that is set aside was paused.
local record, old = redis.call('HGET', KEYS[2], ''), redis.call('HGET', KEYS[1] .. 'v1:states', '')
local version = record and cmsgpack.unpack(record).version or KEYS[2]:match('meta$') and redis.call('HGET', KEYS[2], 'version')
return {tostring(version or ''), old and cmsgpack.unpack(old).paused and 1 or 0}
