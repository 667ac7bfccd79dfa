-- Returns all names in the catalog, unless another caller has got them in the last ARGV[1] ms.

if redis.call('SET', KEYS[1] .. 'watched', '', 'NX', 'PX', ARGV[1]) then
  return redis.call('SMEMBERS', KEYS[2])
end
return {}
