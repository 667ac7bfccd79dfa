-- What happens to tasks as time passes. The queue's record says when to look,
-- so on most calls none of this costs anything.
--
-- Delayed tasks are in a sorted set for each status and profile, by due time. The sorted
-- set "timers" has a time for each of those, before which none of its tasks is due.

-- promote puts a chunk of the delayed tasks that have fallen due in line.
local function promote(q)
  if (q.meta.due or NEVER) > now then
    return
  end
  local timers, room = q.base .. 'timers', CHUNK
  for _, timer in ipairs(call('ZRANGE', timers, '-inf', now, 'BYSCORE', 'LIMIT', '0', CHUNK)) do
    local key = q.base .. 'delayed:' .. timer
    local ids = call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', room)
    for _, batch in ipairs(ids[1] and load(q, ids) or ids) do
      lift(q, batch)
      enqueue(q, batch)
      put(q, batch)
    end
    local due = earliest(key)
    if due then
      call('ZADD', timers, due, timer)
    else
      call('ZREM', timers, timer)
    end
    room = room - #ids
    if room == 0 then
      break
    end
  end
  q.meta.due = earliest(timers)
end

-- recover puts a chunk of the tasks whose leases have run out back in their old
-- places. It reads every lease, but only about once in the length of one, which
-- is cheaper than keeping them sorted.
local function recover(q)
  if (q.meta.expiry or NEVER) > now then
    return
  end
  flush(q.running)
  local ids, room, expiry = call('SMEMBERS', q.running), CHUNK, NEVER
  for first = 1, #ids, CHUNK do
    for _, batch in ipairs(load(q, {unpack(ids, first, math.min(first + CHUNK - 1, #ids))})) do
      if batch.at <= now and room > 0 then
        local attempts, lost, unknown, retrying = unpackFrom(TALLY, batch.tally)
        lift(q, batch)
        batch.place, batch.mark, batch.token, batch.progress = SORTED, RECOVERED, NO_TOKEN, 0
        batch.tally, room = pack(TALLY, attempts, lost + 1, unknown, retrying), room - #batch.ids
        put(q, batch)
      else
        expiry = math.min(expiry, batch.at)
      end
    end
  end
  q.meta.expiry = expiry < NEVER and expiry or nil
end
