-- A task that a limit holds back leaves the line for its lane, a sorted set of tickets, so
-- that no later claim meets it. The sorted set "lanes" says when to look at each again.
-- On a fair queue the task stays in its key line, and the lane holds that; see turns.lua.
--
-- The queue's record has the digest of the limits under which the lanes were closed. A
-- worker with another opens them all, but only so often; see package internal/store/limits.

local MIXED, REOPEN_EVERY = 'mixed', 5e6

local function closeLane(q, lane, opens, digest)
  local meta = q.meta
  call('ZADD', q.base .. 'lanes', opens, lane)
  meta.opens = math.min(meta.opens or NEVER, opens)
  meta.limits = ((meta.limits or '') == '' or meta.limits == digest) and digest or MIXED
end

local function hold(q, batch, lane, opens, digest)
  batch.place, batch.lane = HELD, lane
  put(q, batch)
  closeLane(q, lane, opens, digest)
end

-- holdLines takes what endTurns returns, and when each lane opens unless that stays as it is.
local function holdLines(q, refused, opens, digest)
  for lane, entries in pairs(refused) do
    call('ZADD', q.base .. 'heldlines:' .. lane, unpack(entries))
    if opens[lane] then
      closeLane(q, lane, opens[lane], digest)
    end
  end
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

local function firstHeldLines(q, lane, n)
  local lines = q.meta.keyLines and call('ZRANGE', q.base .. 'heldlines:' .. lane, '0', n - 1) or {}
  for i, entry in ipairs(lines) do
    lines[i] = readTurn(entry)
  end
  return lines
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
  local lines = {}
  for _, lane in ipairs(call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', CHUNK)) do
    local line = firstHeldLines(q, lane, 1)[1]
    local id = not line and firstInLane(q, lane, 1)[1]
    if line then
      lines[#lines + 1], line.lane = line, lane
    elseif id then
      lanes[#lanes + 1], ids[#ids + 1] = lane, id
    else
      call('ZREM', key, lane)
    end
  end
  local firsts = ids[1] and describe(bodiesOf(q, ids), statesOf(q, ids)) or {}
  for _, line in ipairs(lines) do
    local n = #lanes + 1
    lanes[n], firsts[3 * n - 2], firsts[3 * n - 1], firsts[3 * n] = line.lane, partsOfKeyLine(line.name)
  end
  if not lanes[1] then
    meta.opens = earliest(key)
  end
  return lanes, firsts
end

-- releaseLines adds a lane's first key lines to those released, one for each task that there is room
-- for. It tells whether the lane has more.
local function releaseLines(q, lane, room, released)
  local n = math.min(room, CHUNK - #released)
  local lines, entries = firstHeldLines(q, lane, n + 1), {}
  n = math.min(n, #lines)
  for i = 1, n do
    lines[i].most = room < CHUNK and math.ceil(room / n) + 1 or 0 -- the last is refused, which holds the line again
    released[#released + 1], entries[i] = lines[i], lines[i].entry
  end
  if n > 0 then
    call('ZREM', q.base .. 'heldlines:' .. lane, unpack(entries))
  end
  return #lines > n
end

-- reopen puts tasks and key lines of some lanes back, as openings has decided. A released line may be
-- empty or paused by now, so a lane with more lines stays open until it has no room. It tells
-- whether it has put anything back.
local function reopen(q, lanes, decided, claim)
  local key, returning, released = q.base .. 'lanes', {}, {}
  for i, lane in ipairs(lanes) do
    local room = decided[2 * i - 1]
    local hasLines = q.meta.keyLines and releaseLines(q, lane, room, released)
    local wanted = (claim.fair or q.meta.keyed) and math.huge or room -- such a claim moves them into key lines
    local n = math.min(wanted, CHUNK - #returning)
    local ids = firstInLane(q, lane, n + 1)
    for j = 1, math.min(n, #ids) do
      returning[#returning + 1] = ids[j]
    end
    local hasTasks = #ids > n
    if not hasTasks and not hasLines then
      call('ZREM', key, lane)
    elseif not (hasTasks and n < wanted or hasLines and room > 0) then -- or else it stays open
      call('ZADD', key, decided[2 * i], lane)
    end
  end
  for _, batch in ipairs(returning[1] and load(q, returning) or returning) do
    lift(q, batch)
    batch.place = SORTED
    put(q, batch)
  end
  if released[1] then
    joinRotation(q, released)
    wake(q)
  end
  q.meta.opens = earliest(key)
  return returning[1] or released[1]
end

-- nextOpening returns when a worker with these limits may find a lane open.
local function nextOpening(q, digest)
  local meta = q.meta
  if meta.opens and meta.limits ~= digest then
    return math.min(meta.opens, (meta.reopened or 0) + REOPEN_EVERY)
  end
  return meta.opens or NEVER
end
