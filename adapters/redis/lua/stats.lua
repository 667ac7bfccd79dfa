-- Returns whether the queue is paused, how long the longest-waiting task has
-- been due, and rows of a profile (empty if not known), a status and a count.

open(call('HGET', STATES, SELF))

local rows = {{'', 'finished', call('ZCARD', base .. 'finished')}, {'', 'failed', call('ZCARD', base .. 'failed')}}
local oldest = now

for profile, n in pairs(queue.waiting) do
  rows[#rows + 1] = {profile, 'waiting', n}
  local _, due = unpackFrom('>I4d', call('ZRANGE', base .. 'heads:' .. profile, '0', '0')[1])
  oldest = math.min(oldest, due)
end

for profile, n in pairs(queue.delayed or {}) do
  local key = base .. 'delayed:' .. profile
  local due = call('ZCOUNT', key, '-inf', now)
  rows[#rows + 1] = {profile, 'waiting', due}
  rows[#rows + 1] = {profile, 'pending', n - due}
  oldest = math.min(oldest, earliest(key))
end

local running, leases, held = {}, call('HGETALL', LEASES), {}
for i = 1, #leases, 2 do
  local _, _, _, _, profile = unpackFrom(LEASE, leases[i + 1])
  count(running, profile, 1)
  held[leases[i]] = true
end
for profile, n in pairs(running) do
  rows[#rows + 1] = {profile, 'running', n}
end

-- A task of lower priority may have waited longer than any head. None is due
-- before it is pushed, so the search ends at the first that was pushed later.
for _, id in ipairs(call('ZRANGE', base .. 'live', '-inf', oldest, 'BYSCORE', 'LIMIT', '0', #leases / 2 + CHUNK)) do
  if not held[id] then
    local task = load(id)
    if task.pushed >= oldest then
      break
    end
    oldest = math.min(oldest, task.due)
  end
end

return {queue.paused and 1 or 0, now - oldest, rows}
