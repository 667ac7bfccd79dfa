-- Settles deliveries, then claims more.
--
-- ARGV: a header, the settles by kind, the profiles, and pairs of lane and quota.
-- Returns the time, when the next task may fall due, the refused settles,
-- the ids and states of the tasks claimed, with their bodies if any is kept apart,
-- and 1 if the queue is new.

local token, max, lease, waits, age, most, mostBytes, finishes, renewals, giveUps, profiles =
  unpackFrom('>c8I4dBdddI4I4I4I4', ARGV[1])

local function readClaim(first)
  local want = {token = token, max = max, lease = lease, quota = {}, closed = 0}
  for i = first, first + profiles - 1 do
    want.profiles = want.profiles or {}
    want.profiles[ARGV[i]] = true
  end
  for i = first + profiles, #ARGV, 2 do
    want.quota[ARGV[i]] = tonumber(ARGV[i + 1])
    want.closed = want.closed + (ARGV[i + 1] == '0' and 1 or 0)
  end
  return want
end

local record = call('HGET', STATES, SELF)
open(record)

local batch, at = newBatch(), 2
if finishes > 0 then
  finish(batch, at, finishes)
  at = at + 4 * finishes
end
if renewals > 0 then
  renew(at, renewals, lease)
  at = at + 3 * renewals
end
if giveUps > 0 then
  giveUp(batch, at, giveUps)
  at = at + 5 * giveUps
end
if batch.states[1] then
  index(batch)
  call('HSET', STATES, unpack(batch.states))
end
trim(age, most)
trimBytes(mostBytes)

local ids, apart = {}, 0
if max > 0 then
  recover()
  promote()
  if not queue.paused then
    ids, apart = claim(readClaim(at))
  end
  queue.idle = queue.idle or waits == 1 and not ids[1] or nil
end
call('HSET', STATES, SELF, cmsgpack.pack(queue))

return {
  now, math.min(queue.due or NEVER, queue.expiry or NEVER), refused, ids,
  ids[1] and call('HMGET', STATES, unpack(ids)) or ids,
  apart > 0 and call('HMGET', BODIES, unpack(ids)) or {},
  record and 0 or 1,
}
