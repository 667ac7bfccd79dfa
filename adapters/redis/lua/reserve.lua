-- Raises the last numbers of tasks, and returns the new ones. ARGV has pairs of an id and a count.

local q, numbers = openOwn(call('HGET', KEYS[2], SELF)), {}
for i = 1, #ARGV, 2 do
  local run = loadOne(q, ARGV[i])
  if run then
    countersOf(run).last = run.counters.last + ARGV[i + 1]
    call('HSET', q.states, ARGV[i], encode(run))
  end
  numbers[#numbers + 1] = run and run.counters.last or 0
end
return numbers
