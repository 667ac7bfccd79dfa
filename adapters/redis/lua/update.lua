-- Applies updates, each only if its task is as expected.
--
-- ARGV: see signals.lua; then for each update its header, and what grow reads if it says so.
-- Returns what finish does, and for each update "ok", "missing", "status", or "key " and a holder.

-- The id; the states that it expects and gives, as in adapters.State; the status that it
-- expects; whether it deletes, awaits and grows; the delay and the rank, or -1; and then
-- texts, empty for no change: the profile, the tally, the error, the failures,
-- the result, a key that it needs with the id that may hold that, and one that it frees.
local UPDATE = '>I4c0BBI4c0BBBddI4c0I4c0I4c0I4c0I4c0I4c0I4c0I4c0'

local READY, IS_FORWARDED, HAS_RUN, IS_BURIED, IS_IN_GROUP = 4, 6, 7, 8, 9
local STATES = { -- by place
  1, 2, IS_IN_GROUP, 3, READY, READY, READY, READY, 5, IS_FORWARDED, IS_BURIED, HAS_RUN, HAS_RUN, HAS_RUN, HAS_RUN,
}

local function readUpdate(header)
  local u = {}
  u.id, u.from, u.to, u.status, u.delete, u.await, u.grows, u.delay, u.rank,
    u.profile, u.tally, u.error, u.failures, u.result, u.needs, u.holder, u.frees = unpackFrom(UPDATE, header)
  return u
end

local function refusal(batch, u)
  if not batch then
    return 'missing'
  end
  local state = batch.place == DELAYED and batch.due <= now and READY or STATES[batch.place]
  local status = statusNow(batch) or hasFailed(batch) and 'failed' or batch.place == DORMANT and 'pending' or 'waiting'
  if u.from ~= 0 and u.from ~= state or u.status ~= '' and u.status ~= status or u.to == READY and batch.debounce == SUPERSEDED then
    return 'status'
  end
  local holder = u.needs ~= '' and call('GET', u.needs)
  return holder and holder ~= u.holder and 'key ' .. holder
end

local function edit(batch, u)
  batch.awaited, batch.rank = math.max(batch.awaited, u.await), u.rank >= 0 and u.rank or batch.rank
  batch.profile, batch.error = u.profile ~= '' and u.profile or batch.profile, u.error ~= '' and u.error or batch.error
  if u.tally ~= '' then
    batch.tally, batch.mark = u.tally, 0
  end
  if u.delay >= 0 and batch.waits > 0 then
    batch.due, batch.delay = 0, u.delay
  elseif u.delay >= 0 then
    batch.due, batch.delay = now + u.delay, 0
    resumeGroup(own, batch)
  end
  if u.failures ~= '' then
    call('HSET', own.base .. 'failures', u.id, u.failures)
  end

  if batch.place == RUNNING and u.to == IS_BURIED then
    batch.mark, batch.leaseEnd = CANCELLED, batch.at
  elseif u.to ~= 0 then
    batch.token = NO_TOKEN
  end
  if u.to == IS_BURIED then
    batch.place, batch.at = BURIED, now
  elseif u.to == IS_FORWARDED then
    batch.place = FORWARDED
  elseif u.to == HAS_RUN then
    succeed(batch, u.result)
  elseif u.to == READY then
    batch.progress, batch.mark = 0, 0
    if batch.waits == 0 and (batch.delay > 0 or batch.due == 0) then
      release(batch)
    end
    enqueue(own, batch)
  elseif batch.place >= DELAYED and batch.place < RUNNING then
    enqueue(own, batch)
  end
end

local outcomes, at = {}, 2
while ARGV[at] do
  local u = readUpdate(ARGV[at])
  local batch = loadOne(own, u.id)
  local refused = refusal(batch, u)
  at = at + 1
  if not refused then
    lift(own, batch)
  end
  if u.grows == 1 then
    at = grow(own, not refused and batch, at)
  end
  if not refused and u.delete == 1 then
    erase(own, batch)
    if u.frees ~= '' and call('GET', u.frees) == u.id then
      call('DEL', u.frees)
    end
  elseif not refused then
    edit(batch, u)
    put(own, batch)
  end
  if u.needs ~= '' then
    propagate() -- the top takes its key before the next update asks for it
  end
  outcomes[#outcomes + 1] = refused or 'ok'
end
return {finish(), outcomes}
