-- Applies updates, each only if its task is as expected.
--
-- ARGV: see signals.lua; then for each update its header, and what grow reads if it says so.
-- Returns what finish does, and for each update "ok", "missing", "status", or "key " and a holder.

-- The id; the states that it expects and gives, as in adapters.State; the status that it
-- expects; whether it deletes, awaits and grows; the delay and the rank, or -1; and then
-- texts, empty for no change: the profile, the tally, the error, the failures,
-- the result, a key that it needs with the id that may hold that, and one that it frees.
local UPDATE = '>I4c0BBI4c0BBBddI4c0I4c0I4c0I4c0I4c0I4c0I4c0I4c0'

local READY, IS_FORWARDED, HAS_RUN, IS_BURIED = 4, 6, 7, 8
local STATES = {1, 2, 3, READY, READY, READY, 5, IS_FORWARDED, IS_BURIED, HAS_RUN, HAS_RUN, HAS_RUN, HAS_RUN} -- by place

local function readUpdate(header)
  local u = {}
  u.id, u.from, u.to, u.status, u.delete, u.await, u.grows, u.delay, u.rank,
    u.profile, u.tally, u.error, u.failures, u.result, u.needs, u.holder, u.frees = unpackFrom(UPDATE, header)
  return u
end

local function refusal(run, u)
  if not run then
    return 'missing'
  end
  local state = run.place == DELAYED and run.due <= now and READY or STATES[run.place]
  local status = statusNow(run) or hasFailed(run) and 'failed' or run.place == DORMANT and 'pending' or 'waiting'
  if u.from ~= 0 and u.from ~= state or u.status ~= '' and u.status ~= status then
    return 'status'
  end
  local holder = u.needs ~= '' and call('GET', u.needs)
  return holder and holder ~= u.holder and 'key ' .. holder
end

local function edit(run, u)
  run.awaited, run.rank = math.max(run.awaited, u.await), u.rank >= 0 and u.rank or run.rank
  run.profile, run.error = u.profile ~= '' and u.profile or run.profile, u.error ~= '' and u.error or run.error
  if u.tally ~= '' then
    run.tally, run.mark = u.tally, 0
  end
  if u.delay >= 0 and run.waits > 0 then
    run.due, run.delay = 0, u.delay
  elseif u.delay >= 0 then
    run.due, run.delay = now + u.delay, 0
  end
  if u.failures ~= '' then
    call('HSET', own.base .. 'failures', u.id, u.failures)
  end

  if run.place == RUNNING and u.to == IS_BURIED then
    run.mark = CANCELLED
  elseif u.to ~= 0 then
    run.token = NO_TOKEN
  end
  if u.to == IS_BURIED then
    run.place, run.at = BURIED, now
  elseif u.to == IS_FORWARDED then
    run.place = FORWARDED
  elseif u.to == HAS_RUN then
    succeed(run, u.result)
  elseif u.to == READY then
    run.progress, run.mark = 0, 0
    if run.waits == 0 and (run.delay > 0 or run.due == 0) then
      release(run)
    end
    enqueue(own, run)
  elseif run.place >= DELAYED and run.place <= HELD then
    enqueue(own, run)
  end
end

local outcomes, at = {}, 2
while ARGV[at] do
  local u = readUpdate(ARGV[at])
  local run = loadOne(own, u.id)
  local refused = refusal(run, u)
  at = at + 1
  if not refused then
    lift(own, run)
  end
  if u.grows == 1 then
    at = grow(own, not refused and run, at)
  end
  if not refused and u.delete == 1 then
    erase(own, run)
    if u.frees ~= '' and call('GET', u.frees) == u.id then
      call('DEL', u.frees)
    end
  elseif not refused then
    edit(run, u)
    put(own, run)
  end
  if u.needs ~= '' then
    propagate() -- the top takes its key before the next update asks for it
  end
  outcomes[#outcomes + 1] = refused or 'ok'
end
return {finish(), outcomes}
