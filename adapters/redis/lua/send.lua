-- Stores the tasks that the queue does not have yet.
--
-- ARGV: the ids, then as many bodies, then as many templates. A template is a
-- delay followed by a state without its times; an empty one repeats the last.
-- Returns 1 if the queue is new.

local n = #ARGV / 3
local known = call('HMGET', STATES, SELF, unpack(ARGV, 1, n))
open(known[1])

local batch, bodies, seen = newBatch(), {}, {}
local task, delay, rest
for i = 1, n do
  local id, template = ARGV[i], ARGV[2 * n + i]
  if template ~= '' then
    local status, rank, size, profile, lane
    delay, status, rank, size, profile, lane = unpackFrom('>dBI4I4I4c0I4c0', template)
    task = {
      id = id, pushed = 0, due = 0, status = status, rank = rank, size = size,
      profile = profile, lane = lane, line = lineKey(profile, lane),
    }
    rest = template:sub(9)
  end
  if not known[i + 1] and not seen[id] then
    seen[id] = true
    local pushed = queue.clock < now and now or queue.clock + 1
    local due = delay > 0 and now + delay + i or pushed
    queue.clock, task.id, task.pushed, task.due = pushed, id, pushed, due
    local body = ARGV[n + i]
    if task.size > 0 then
      local last = #bodies
      bodies[last + 1], bodies[last + 2], body = id, body, ''
    end
    place(batch, task, pack('>ddd', 0, pushed, due) .. rest .. body)
  end
end

if bodies[1] then
  call('HSET', base .. 'bodies', unpack(bodies))
end
if batch.states[1] then
  write(batch)
end
return known[1] and 0 or 1
