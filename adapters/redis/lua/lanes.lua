-- A task that a limit holds back leaves the line for its lane, a sorted set of tickets, so
-- that no later claim meets it. The sorted set "lanes" says when to look at each again.
--
-- The queue's record has the digest of the limits under which the lanes were closed. A
-- worker with another opens them all, but only so often; see package internal/store/limits.

local MIXED, REOPEN_EVERY = 'mixed', 5e6

local function hold(q, batch, lane, opens, digest)
  local meta = q.meta
  batch.place, batch.lane = HELD, lane
  put(q, batch)
  call('ZADD', q.base .. 'lanes', opens, lane)
  meta.opens = math.min(meta.opens or NEVER, opens)
  meta.limits = ((meta.limits or '') == '' or meta.limits == digest) and digest or MIXED
end

-- openNow takes a set of lanes, of which most may not exist.
local function openNow(q, lanes)
  local args = {}
  for lane in pairs(lanes) do
    args[#args + 1], args[#args + 2] = '0', lane
  end
  for first = 1, #args, 2 * CHUNK do
    if call('ZADD', q.base .. 'lanes', 'XX', 'CH', unpack(args, first, math.min(first + 2 * CHUNK - 1, #args))) > 0 then
      q.meta.opens = 0
    end
  end
end

-- describe returns the profile, the job and the key of each task, all in one list.
local function describe(bodies, states)
  local tasks, profile = {}, nil
  for i = 1, #bodies do
    local _, job, key = unpackFrom('>I4c0I4c0I4c0', bodies[i], 17)
    if states[i] ~= states[i - 1] then
      profile = unpackFrom('>I4c0', states[i], 89)
    end
    tasks[3 * i - 2], tasks[3 * i - 1], tasks[3 * i] = profile, job, key
  end
  return tasks
end

local function firstInLane(q, lane, n)
  local ids = call('ZRANGE', q.base .. 'lane:' .. lane, '0', n - 1)
  for i, ticket in ipairs(ids) do
    ids[i] = ticket:sub(21)
  end
  return ids
end

-- dueLanes returns a chunk of the lanes whose time has come, and describes their first tasks.
local function dueLanes(q, digest)
  local meta, key = q.meta, q.base .. 'lanes'
  if meta.opens and meta.limits ~= digest and (meta.reopened or 0) + REOPEN_EVERY <= now then
    call('ZUNIONSTORE', key, '1', key, 'WEIGHTS', '0')
    meta.opens, meta.limits, meta.reopened = 0, digest, now
  end
  local lanes, ids = {}, {}
  if (meta.opens or NEVER) > now then
    return lanes, ids
  end
  for _, lane in ipairs(call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', CHUNK)) do
    local id = firstInLane(q, lane, 1)[1]
    if id then
      lanes[#lanes + 1], ids[#ids + 1] = lane, id
    else
      call('ZREM', key, lane)
    end
  end
  if not ids[1] then
    meta.opens = earliest(key)
    return lanes, ids
  end
  return lanes, describe(bodiesOf(q, ids), statesOf(q, ids))
end

-- reopen puts tasks of some lanes back in line, as openings has decided.
local function reopen(q, lanes, decided)
  local key, returning = q.base .. 'lanes', {}
  for i, lane in ipairs(lanes) do
    local wanted = decided[2 * i - 1]
    local n = math.min(wanted, CHUNK - #returning)
    local ids = firstInLane(q, lane, n + 1)
    for j = 1, math.min(n, #ids) do
      returning[#returning + 1] = ids[j]
    end
    if #ids <= n then
      call('ZREM', key, lane)
    elseif n == wanted then -- or else it stays open
      call('ZADD', key, decided[2 * i], lane)
    end
  end
  for _, batch in ipairs(returning[1] and load(q, returning) or returning) do
    lift(q, batch)
    batch.place = SORTED
    put(q, batch)
  end
  q.meta.opens = earliest(key)
end

-- nextOpening returns when a worker with these limits may find a lane open.
local function nextOpening(q, digest)
  local meta = q.meta
  if meta.opens and meta.limits ~= digest then
    return math.min(meta.opens, (meta.reopened or 0) + REOPEN_EVERY)
  end
  return meta.opens or NEVER
end
