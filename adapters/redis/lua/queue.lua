-- Every script of a queue starts with this file. Times are microseconds on the
-- server's clock. Constant arguments are strings, because Redis is slow to
-- format a number. docs/redis.md lists the keys.

local call, pack, unpackFrom = redis.call, struct.pack, struct.unpack

local VERSION = 2
local NEVER = 2 ^ 62
local CHUNK = 1000 -- the most tasks that one step moves

-- A queue's own record is a field of the hash of states, under a name that no
-- task has, so a push reads and writes both with the same two calls.
local SELF = ''

local time = call('TIME')
local now = time[1] * 1e6 + time[2]

-- newQueue takes the prefix of a queue's keys, and its record if it has one. It returns
-- nothing but the version if that is another.
local function newQueue(base, record)
  local meta = record and cmsgpack.unpack(record) or {
    version = VERSION,
    seq = 0, -- the number of the next task
    -- These are absent until they have something to say:
    -- line, history, awaited  how many tasks each of these lists has
    -- lineGaps, ...           how many of its entries are of tasks that have left it
    -- rank, profile           those of the tasks in the list "line"
    -- sorted, keyed           how many waiting tasks are in the sorted set "sorted", and in key lines
    -- blocked, inGroup        how many pending tasks wait for other tasks, and for their groups
    -- keyLines                how many key lines there are
    -- tickets, keySorted      how many tickets those have, and how many of these are in their sorted sets
    -- turn                    the last turn that a key line was given
    -- pausedUntil, resumes    when the last pause of a key ends; no line in "pausedlines" resumes before this
    -- groupsPausedUntil       when the last pause of a group ends
    -- bytes                   the size of the history
    -- due, expiry, opens      no delay or lease ends, and no lane opens, before this
    -- historyAt, awaitedAt    when the first task of that list ended
    -- limits, reopened        see lanes.lua
    -- outbox, sent            how many entries the outbox has, and the last one's number
    -- paused                  nothing may be claimed
    -- idle                    a worker wants to hear of new work
  }
  if meta.version ~= VERSION then
    return nil, meta.version
  end
  return {base = base, states = base .. 'states', meta = meta, record = record}
end

-- openOwn returns the queue that the script was called on. It comes before any write. A
-- script that has read the record passes it, or false if there is none.
local function openOwn(record)
  if record == nil then
    record = call('HGET', KEYS[2], SELF)
  end
  local q, version = newQueue(KEYS[1], record)
  if not q then
    error(redis.error_reply('SLMQVERSION ' .. tostring(version)))
  end
  return q
end

-- wake is only a hint, so a user who may not publish goes without.
local function wake(q)
  if q.meta.idle then
    q.meta.idle = nil
    redis.pcall('PUBLISH', q.base:match('^[^{]*') .. 'wake', q.base)
  end
end
