-- Settling deliveries. The caller has the state from its claim and sends the new
-- one, without the end time in front. Nobody else can have changed it meanwhile
-- but to await the task, which the lease then says.

local MAX_FAILURES = 25
local AWAITED_BYTE, MINUS = 9, ('-'):byte()
local stamp = pack('>d', now)

-- refused has the id, token and present state of each settle whose lease is gone.
local refused = {}

-- fence returns the leases of n settles that start at ARGV[first], each with an
-- id and a token: false for those that are no longer the caller's.
local function fence(first, n, width)
  local ids = {}
  for i = 1, n do
    ids[i] = ARGV[first + (i - 1) * width]
  end
  local leases = call('HMGET', LEASES, unpack(ids))
  for i = 1, n do
    local at = first + (i - 1) * width
    if not leases[i] or leases[i]:sub(1, 8) ~= ARGV[at + 1] then
      leases[i] = false
      refused[#refused + 1] = {ids[i], ARGV[at + 1], call('HGET', STATES, ids[i]) or ''}
    end
  end
  return leases
end

local function finishAwaited(id, state)
  local task = decode(id, state)
  task.awaited = 1
  call('ZADD', AWAITED, now, id)
  return encode(task)
end

-- finish settles successes: id, token, state, push time (negative if awaited).
local function finish(batch, first, n)
  local leases, ended = fence(first, n, 4), ('%.0f'):format(now)
  local ids, finished, history, states, k, h = {}, {}, {}, batch.states, 0, 0
  for i = 1, n do
    if leases[i] then
      local at = first + (i - 1) * 4
      local id, state, pushed = ARGV[at], stamp .. ARGV[at + 2], ARGV[at + 3]
      if leases[i]:byte(AWAITED_BYTE) == 1 or pushed:byte() == MINUS then
        state, pushed = finishAwaited(id, state), math.abs(pushed)
      else
        history[h + 1], history[h + 2], h = ended, id, h + 2
        countBytes(sizeOf(state))
      end
      k = k + 1
      ids[k] = id
      finished[2 * k - 1], finished[2 * k] = pushed, id
      states[2 * k - 1], states[2 * k] = id, state
    end
  end
  if k > 0 then
    call('HDEL', LEASES, unpack(ids))
    call('ZREM', base .. 'live', unpack(ids))
    call('ZADD', base .. 'finished', unpack(finished))
    queue.kept = (queue.kept or 0) + (h > 0 and call('ZADD', HISTORY, unpack(history)) or 0)
    queue.ended = math.min(queue.ended or NEVER, now)
  end
end

-- renew extends leases: id, token, progress.
local function renew(first, n, length)
  local renewed = {}
  for i, lease in ipairs(fence(first, n, 3)) do
    if lease then
      local at = first + (i - 1) * 3
      local token, awaited, _, _, profile = unpackFrom(LEASE, lease)
      renewed[#renewed + 1] = ARGV[at]
      renewed[#renewed + 1] = newLease(token, awaited, now + length, ARGV[at + 2], profile)
    end
  end
  if renewed[1] then
    call('HSET', LEASES, unpack(renewed))
    queue.expiry = math.min(queue.expiry, now + length)
  end
end

local function recordFailure(task)
  local record = call('HGET', FAILURES, task.id)
  local failures = record and cmsgpack.unpack(record) or {}
  if #failures == MAX_FAILURES then
    table.remove(failures, 1)
  end
  failures[#failures + 1] = {task.attempts, now, task.error}
  call('HSET', FAILURES, task.id, cmsgpack.pack(failures))
end

-- giveUp releases or buries tasks: id, token, state, delay, whether the state's
-- error is a new one.
local function giveUp(batch, first, n)
  for i, lease in ipairs(fence(first, n, 5)) do
    if lease then
      local at = first + (i - 1) * 5
      local task, delay = decode(ARGV[at], stamp .. ARGV[at + 2]), tonumber(ARGV[at + 3])
      task.awaited, task.ended = math.max(task.awaited, lease:byte(AWAITED_BYTE)), 0
      if ARGV[at + 4] == '1' then
        recordFailure(task)
      end
      call('HDEL', LEASES, task.id)
      call('ZREM', base .. 'live', task.id)
      if task.status == FAILED then
        bury(task)
      elseif delay > 0 then
        schedule(batch, task, delay)
      else
        place(batch, task, encode(task))
      end
    end
  end
end
