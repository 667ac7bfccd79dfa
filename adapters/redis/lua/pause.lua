-- Pauses the queue if ARGV[1] is "1", else resumes it.

local q = openOwn()
q.meta.paused = ARGV[1] == '1' or nil
wake(q)
return call('HSET', q.states, SELF, cmsgpack.pack(q.meta))
