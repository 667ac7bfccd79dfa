-- Raises the last numbers of tasks, and returns the new ones. ARGV has pairs of an id and a count.

local q, numbers = openOwn(), {}
for i = 1, #ARGV, 2 do
  local batch = loadOne(q, ARGV[i])
  if batch then
    countersOf(batch).last = batch.counters.last + ARGV[i + 1]
    call('HSET', q.states, ARGV[i], encode(batch))
  end
  numbers[#numbers + 1] = batch and batch.counters.last or 0
end
return numbers
