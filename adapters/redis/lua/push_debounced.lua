-- The short way of insert.lua, for small debounced tasks that are alike, delayed, and in groups
-- named by their debounce texts. It adds a task whose text no other has, or replaces one that is alone in its
-- group and differs from the new one only in its body and its due time.
--
-- ARGV: their state as the first of their groups, without its page; their profile; their delay; their
-- maximum delay or zero; the number of tasks; the ids; the texts; and the bodies.
-- Returns 1 if the queue is new, and then for each task the id that it has replaced, or DONE or LEFT.

local DONE, LEFT = 0, 1 -- it is stored, now or before; it is left to insert.lua
local STATE = '>I4c0dc0' -- page, what comes before the due time, due time, the rest

local before, after, timer = ARGV[1]:sub(1, 17), ARGV[1]:sub(26), 'pending\n' .. ARGV[2]
local due, maxDelay, n = now + ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local IDS, TEXTS, BODIES = 5, 5 + n, 5 + 2 * n

local known = call('HMGET', KEYS[2], SELF, unpack(ARGV, IDS + 1, IDS + n))
local q = openOwn(known[1])
local meta = q.meta
local lasts = call('HMGET', q.base .. 'groups', unpack(ARGV, TEXTS + 1, TEXTS + n))
local debounced = call('HMGET', q.base .. 'debounced', unpack(ARGV, TEXTS + 1, TEXTS + n))

-- findTargets returns, by text, the id of each task that can be replaced, and by id its page and its body.
local function findTargets()
  local ids, texts, targets, pages, bodies = {}, {}, {}, {}, {}
  for i = 1, n do
    if lasts[i] and lasts[i] == debounced[i] then
      ids[#ids + 1], texts[#ids + 1] = lasts[i], ARGV[TEXTS + i]
    end
  end
  if not ids[1] then
    return targets, pages, bodies
  end
  local states, stored = call('HMGET', q.states, unpack(ids)), call('HMGET', q.base .. 'bodies', unpack(ids))
  for i = 1, #ids do
    local id = ids[i]
    local page, start = unpackFrom('>I4c17', states[i])
    if start == before and states[i]:sub(30) == after then
      targets[texts[i]], pages[id], bodies[id] = id, page, stored[i]
    end
  end
  return targets, pages, bodies
end

local targets, pages, oldBodies = findTargets()
local reply, added, addedByText, bodies, states, times = {known[1] and 0 or 1}, {}, {}, {}, {}, {}
local earliest, dueText, stored = due, ('%.0f'):format(due), 0
for i = 1, n do
  local id, text = ARGV[IDS + i], ARGV[TEXTS + i]
  local target = targets[text]
  if known[i + 1] or pages[id] then
    reply[i + 1] = DONE
  elseif (lasts[i] or debounced[i]) and not target or (meta.groupsPausedUntil or 0) > now then
    reply[i + 1] = LEFT
  else
    local seq, pushed, ownDue = meta.seq + #added, now, due
    reply[i + 1] = target or DONE
    if target then
      id, seq, pushed = target, unpackFrom('>dd', oldBodies[target])
      ownDue = maxDelay > 0 and math.min(due, pushed + maxDelay) or due
      earliest = math.min(earliest, ownDue)
    else
      added[#added + 1], addedByText[2 * #added + 1], addedByText[2 * #added + 2] = id, text, id
      targets[text], pages[id] = id, math.floor(seq / PAGE)
    end
    oldBodies[id], stored = pack('>ddc0', seq, pushed, ARGV[BODIES + i]), stored + 2
    bodies[stored - 1], bodies[stored] = id, oldBodies[id]
    states[stored - 1], states[stored] = id, pack(STATE, pages[id], before, ownDue, after)
    times[stored - 1], times[stored] = ownDue == due and dueText or ownDue, id
  end
end
if stored == 0 then
  return reply
end

if added[1] then
  call('HSET', q.base .. 'groups', unpack(addedByText))
  call('HSET', q.base .. 'debounced', unpack(addedByText))
  call('HINCRBY', q.base .. 'counts', timer, #added)
  local first = 1
  while added[first] do
    local page, last = number(q, added, first, #added)
    call('ZADD', q.base .. 'pages:pending', page, page)
    first = last + 1
  end
end
call('HSET', q.base .. 'bodies', unpack(bodies))
call('ZADD', q.base .. 'delayed:' .. timer, unpack(times))
call('ZADD', q.base .. 'timers', 'LT', earliest == due and dueText or earliest, timer)
if earliest < (meta.due or NEVER) then
  meta.due = earliest
  wake(q)
end
call('HSET', q.states, SELF, cmsgpack.pack(meta), unpack(states))
return reply
