-- Finished tasks are kept by the time at which they ended: in "awaited" if
-- someone reads their outcome, else in "history", which alone has a length.

local HISTORY, AWAITED = base .. 'history', base .. 'awaited'

local SIZE_AT = 30 -- where a state says how many KiB the task has in "bodies"

local function sizeOf(state)
  return state and #state + 1024 * unpackFrom('>I4', state, SIZE_AT) or 0
end

local function sumSizes(ids)
  local sum = 0
  for _, state in ipairs(call('HMGET', STATES, unpack(ids))) do
    sum = sum + sizeOf(state)
  end
  return sum
end

local function countBytes(change)
  queue.bytes = queue.bytes and queue.bytes + change
end

-- drop deletes the first tasks of one of the two.
local function drop(key, ids)
  if ids[1] then
    if key == HISTORY then
      countBytes(-sumSizes(ids))
    end
    call('ZREMRANGEBYRANK', key, '0', #ids - 1)
    call('ZREM', base .. 'finished', unpack(ids))
    erase(ids)
  end
  return #ids
end

-- trim deletes a chunk of the finished tasks that are too many or too old. It makes
-- room for a few more, so that most calls need not trim.
local function trim(age, most)
  local excess = (queue.kept or 0) - most
  if excess > 0 then
    queue.kept = queue.kept - drop(HISTORY, call('ZRANGE', HISTORY, '0', math.min(excess + math.floor(most / 50), CHUNK) - 1))
  end

  local limit = now - age
  if (queue.ended or NEVER) <= limit then
    queue.kept = queue.kept - drop(HISTORY, call('ZRANGE', HISTORY, '-inf', limit, 'BYSCORE', 'LIMIT', '0', CHUNK))
    drop(AWAITED, call('ZRANGE', AWAITED, '-inf', limit, 'BYSCORE', 'LIMIT', '0', CHUNK))
    queue.ended = math.min(earliest(HISTORY), earliest(AWAITED))
  end
end

-- trimBytes deletes the oldest finished tasks, up to a chunk, until the rest fit.
local function trimBytes(most)
  if most <= 0 then
    return
  end
  -- A worker that does not count bytes leaves the sum wrong, which shows at either end.
  if not queue.bytes or queue.bytes < 0 or (queue.kept or 0) == 0 then
    queue.bytes = 0
    for first = 0, (queue.kept or 0) - 1, CHUNK do
      local ids = call('ZRANGE', HISTORY, first, first + CHUNK - 1)
      countBytes(ids[1] and sumSizes(ids) or 0)
    end
  end
  if queue.bytes <= most then
    return
  end
  local excess, ids = queue.bytes - most + most / 50, {}
  for i, id in ipairs(call('ZRANGE', HISTORY, '0', CHUNK - 1)) do
    ids[i], excess = id, excess - sizeOf(call('HGET', STATES, id))
    if excess <= 0 then
      break
    end
  end
  queue.kept = queue.kept - drop(HISTORY, ids)
end
