-- Every script of a queue starts with this file. Times are microseconds on the
-- server's clock. Constant arguments are strings, because Redis is slow to
-- format a number. docs/redis.md lists the keys.

local call, pack, unpackFrom = redis.call, struct.pack, struct.unpack
local base, STATES = KEYS[1], KEYS[2]

local VERSION = 1
local NEVER = 2 ^ 62
local CHUNK = 1000 -- the most tasks that one step moves

-- The queue's own record is a field of the hash of states, under a name that no
-- task has, so a push reads and writes both with the same two calls.
local SELF = ''

local time = call('TIME')
local now = time[1] * 1e6 + time[2]

local queue

-- open reads the queue's record. It comes before any write.
local function open(record)
  queue = record and cmsgpack.unpack(record) or {
    version = VERSION,
    clock = 0,    -- the latest push time; no two tasks have the same
    waiting = {}, -- by profile, how many tasks stand in line
    -- These are absent until they have something to say:
    -- delayed    by profile, how many tasks are put off
    -- due        no delayed task is due before this
    -- expiry     no lease ends before this
    -- ended      no finished task ended before this
    -- kept       how many finished tasks count against the history
    -- bytes      their size; while it is absent nothing is counted, and the next trim measures it
    -- paused     nothing may be claimed
    -- idle       a worker wants to hear of new work
  }
  if queue.version ~= VERSION then
    error(redis.error_reply('SLMQVERSION ' .. tostring(queue.version)))
  end
end

local function count(counts, profile, change)
  local sum = (counts[profile] or 0) + change
  counts[profile] = sum > 0 and sum or nil
end

-- wake is only a hint, so a user who may not publish goes without.
local function wake()
  if queue.idle then
    queue.idle = nil
    redis.pcall('PUBLISH', base:match('^[^{]*') .. 'wake', base)
  end
end
