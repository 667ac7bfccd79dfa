-- A task's state and lease, in the formats that state.go also reads.

local FINISHED, FAILED = 3, 4
local RECOVERED, CANCELLED = 1, 2
local BODIES, LEASES, FAILURES = base .. 'bodies', base .. 'leases', base .. 'failures'

local STATE = '>dddBI4I4I4c0I4c0BBc8I4I4dI4c0'
local LEASE = '>c8BddI4c0' -- token, awaited since the claim, expiry, progress, profile

local function decode(id, state)
  local t, at = {id = id}, nil
  t.ended, t.pushed, t.due, t.status, t.rank, t.size, t.profile, t.lane,
    t.awaited, t.mark, t.token, t.attempts, t.lost, t.unknown, t.error, at = unpackFrom(STATE, state)
  t.rest = state:sub(at)
  return t
end

local function encode(t)
  return pack(STATE, t.ended, t.pushed, t.due, t.status, t.rank, t.size, #t.profile, t.profile, #t.lane, t.lane,
    t.awaited, t.mark, t.token, t.attempts, t.lost, t.unknown, #t.error, t.error) .. t.rest
end

-- load returns a task, or nil.
local function load(id)
  local state = id ~= SELF and call('HGET', STATES, id)
  return state and decode(id, state) or nil
end

-- Redis searches a small hash from its start, unless a value has over 64 bytes.
local PADDING = '                                    '

local function newLease(token, awaited, expiry, progress, profile)
  return pack(LEASE, token, awaited, expiry, progress, #profile, profile) .. PADDING
end

-- schedule adds a task to a batch, due after the delay.
local function schedule(batch, task, delay)
  task.status, task.due, task.ended = delay > 0 and PENDING or WAITING, now + delay, 0
  place(batch, task, encode(task))
end

local function bury(task)
  task.status, task.ended = FAILED, now
  call('HSET', STATES, task.id, encode(task))
  call('ZADD', base .. 'failed', task.pushed, task.id)
end

local function erase(ids)
  call('HDEL', STATES, unpack(ids))
  if call('EXISTS', BODIES, FAILURES) > 0 then
    call('HDEL', BODIES, unpack(ids))
    call('HDEL', FAILURES, unpack(ids))
  end
end

-- earliest returns the lowest score of a sorted set, or NEVER.
local function earliest(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or NEVER
end
