-- The short way of insert.lua, for small tasks that are alike and due at once.
--
-- ARGV: their state without its page; their rank and profile; the number of tasks; the
-- ids; the bodies; and, if they are unique, their keys.
-- Returns nothing if they cannot join the list "line". Else 1 if the queue is new, and
-- then the position of each duplicate with the id that holds its key.

local template, rank, profile, n = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local IDS, BODIES, KEYED = 4, 4 + n, 4 + 2 * n

local known = call('HMGET', KEYS[2], SELF, unpack(ARGV, IDS + 1, IDS + n))
local q = openOwn(known[1])
local meta = q.meta
if meta.line and (meta.rank ~= rank or meta.profile ~= profile) then
  return
end

local holders = ARGV[KEYED + 1] and call('MGET', unpack(ARGV, KEYED + 1, KEYED + n))
local reply, ids, bodies, keys, taken, added = {known[1] and 0 or 1}, {}, {}, {}, {}, 0
for i = 1, n do
  local id = ARGV[IDS + i]
  if not known[i + 1] and not taken[id] then
    local key = holders and ARGV[KEYED + i]
    local holder = key and (holders[i] or taken[key])
    if holder then
      reply[#reply + 1], reply[#reply + 2] = i - 1, holder
    else
      added = added + 1
      ids[added], taken[id] = id, true
      bodies[2 * added - 1], bodies[2 * added] = id, pack('>ddc0', meta.seq + added - 1, now, ARGV[BODIES + i])
      if key then
        keys[2 * added - 1], keys[2 * added], taken[key] = key, id, id
      end
    end
  end
end
if added == 0 then
  return reply
end

call('HSET', q.base .. 'bodies', unpack(bodies))
if holders then
  call('MSET', unpack(keys))
end
local states, first = bodies, 1 -- the ids are in their places already
while first <= added do
  local page, last = number(q, ids, first, added)
  local state = pack('>I4c0', page, template)
  for i = first, last do
    states[2 * i] = state
  end
  first = last + 1
end
call('RPUSH', q.base .. 'line', unpack(ids))
meta.line, meta.rank, meta.profile = (meta.line or 0) + added, rank, profile
wake(q)
call('HSET', q.states, SELF, cmsgpack.pack(meta), unpack(states))
return reply
