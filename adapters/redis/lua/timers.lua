-- What happens to tasks as time passes. The queue's record says when to look,
-- so on most calls none of this costs anything.

-- promote puts a chunk of the delayed tasks that have fallen due in line.
local function promote()
  if (queue.due or NEVER) > now then
    return
  end
  local batch, room = newBatch(), CHUNK
  queue.due = NEVER
  for profile in pairs(queue.delayed) do
    local key = base .. 'delayed:' .. profile
    local ids = call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', room)
    if ids[1] then
      call('ZREMRANGEBYRANK', key, '0', #ids - 1)
      call('ZREM', base .. 'pending', unpack(ids))
      for i, state in ipairs(call('HMGET', STATES, unpack(ids))) do
        local task = decode(ids[i], state)
        task.status = WAITING
        place(batch, task, encode(task))
      end
      count(queue.delayed, profile, -#ids)
      room = room - #ids
    end
    queue.due = math.min(queue.due, earliest(key))
  end
  write(batch)
end

-- recover puts a chunk of the tasks whose leases have run out back in their old
-- places. It reads every lease, but only about once in the length of one, which
-- is cheaper than keeping them sorted.
local function recover()
  if (queue.expiry or NEVER) > now then
    return
  end
  local batch, ids, leases = newBatch(), {}, call('HGETALL', LEASES)
  queue.expiry = NEVER
  for i = 1, #leases, 2 do
    local _, _, expiry = unpackFrom('>c8Bd', leases[i + 1])
    if expiry <= now and #ids < CHUNK then
      ids[#ids + 1] = leases[i]
    elseif expiry < queue.expiry then
      queue.expiry = expiry
    end
  end
  for _, id in ipairs(ids) do
    local task = load(id)
    task.lost, task.mark = task.lost + 1, RECOVERED
    place(batch, task, encode(task))
    call('HDEL', LEASES, id)
  end
  write(batch)
end
