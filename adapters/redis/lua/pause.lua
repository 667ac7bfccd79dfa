-- Pauses the queue if ARGV[1] is "1", else resumes it.

open(call('HGET', STATES, SELF))
queue.paused = ARGV[1] == '1' or nil
wake()
return call('HSET', STATES, SELF, cmsgpack.pack(queue))
