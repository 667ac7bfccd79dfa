-- Pauses the key ARGV[1] for ARGV[2] microseconds, unless it is paused for longer. The sorted set
-- "pauses" has when each pause ends. A fair claim sets a key's lines aside when their turns come.

local q, ends = openOwn(), now + ARGV[2]
local key = q.base .. 'pauses'
q.meta.pausedUntil = math.max(q.meta.pausedUntil or 0, ends)
call('ZREMRANGEBYSCORE', key, '-inf', now)
call('ZADD', key, 'GT', ends, ARGV[1])
call('PEXPIREAT', key, math.ceil(q.meta.pausedUntil / 1000))
return call('HSET', q.states, SELF, cmsgpack.pack(q.meta))
