-- Pauses the key ARGV[1] for ARGV[2] microseconds, unless it is paused for longer; zero ends its pause. The
-- sorted set "pauses" has when each pause ends. A fair claim sets a key's lines aside when their turns come.

local q, ends = openOwn(), now + ARGV[2]
local key = q.base .. 'pauses'
call('ZREMRANGEBYSCORE', key, '-inf', now)
if ends > now then
  q.meta.pausedUntil = math.max(q.meta.pausedUntil or 0, ends)
  call('ZADD', key, 'GT', ends, ARGV[1])
  call('PEXPIREAT', key, math.ceil(q.meta.pausedUntil / 1000))
elseif call('ZREM', key, ARGV[1]) == 1 and q.meta.resumes then
  -- All lines come back, and the next claim sets those of other paused keys aside again.
  call('ZUNIONSTORE', q.base .. 'pausedlines', '1', q.base .. 'pausedlines', 'WEIGHTS', '0')
  q.meta.resumes = 0
  wake(q)
end
return call('HSET', q.states, SELF, cmsgpack.pack(q.meta))
