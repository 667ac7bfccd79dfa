-- Finished tasks are kept by the time at which they ended: in "awaited" if
-- someone reads their outcome, else in "history", which alone has a length.

local HISTORY, AWAITED = base .. 'history', base .. 'awaited'

-- drop deletes the first tasks of one of the two.
local function drop(key, ids)
  if ids[1] then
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
