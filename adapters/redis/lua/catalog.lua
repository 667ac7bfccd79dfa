-- Adds the queue ARGV[1] to the catalog or, without one, returns all its names.

if ARGV[1] then
  return redis.call('SADD', KEYS[2], ARGV[1])
end
return redis.call('SMEMBERS', KEYS[2])
