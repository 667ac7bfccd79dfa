#!lua flags=allow-oom
-- Sets aside the keys of a queue of version 1, and leaves an empty queue of the version
-- ARGV[1], which the scripts of both versions refuse. The rest of ARGV names the keys.
local record = redis.call('HGET', KEYS[2], '')
if record and cmsgpack.unpack(record).version ~= 1 then
  return
end
for _, name in ipairs({unpack(ARGV, 2)}) do
  if redis.call('EXISTS', KEYS[1] .. name) == 1 then
    redis.call('RENAME', KEYS[1] .. name, KEYS[1] .. 'v1:' .. name)
  end
end
redis.call('HSET', KEYS[2], '', cmsgpack.pack({version = tonumber(ARGV[1]), seq = 0}))
