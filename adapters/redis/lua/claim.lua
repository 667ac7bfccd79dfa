-- Taking tasks from the front of the line.

local REPLY_KIB = 8192 -- a reply ends with the task that takes it past this

local function inLineOrder(a, b)
  if a.rank ~= b.rank then
    return a.rank < b.rank
  end
  return a.due < b.due or a.due == b.due and a.seq < b.seq
end

local function readTickets(tickets, into)
  for _, ticket in ipairs(tickets) do
    local rank, due, seq, at = unpackFrom('>I4dd', ticket)
    into[#into + 1] = {rank = rank, due = due, seq = seq, id = ticket:sub(at)}
  end
  return into
end

-- candidates returns the ids of the first n waiting tasks that a claim may take, and leaves
-- them where they are. It also tells whether it stopped short of some.
local function candidates(q, claim, n)
  local listed, unfinished = {}, false
  if not claim.profiles or claim.profiles[q.meta.profile or ''] then
    listed, unfinished = front(q, LISTED, n)
  end
  if not q.meta.sorted then
    return listed, unfinished
  end

  local sorted = {}
  for profile in pairs(claim.profiles or {}) do
    readTickets(call('ZRANGE', q.base .. 'sorted:' .. profile, '0', n - 1), sorted)
  end
  if claim.profiles then
    table.sort(sorted, inLineOrder)
  else
    readTickets(call('ZRANGE', q.base .. 'sorted', '0', n - 1), sorted)
  end
  local inList = {}
  for _, batch in ipairs(listed[1] and load(q, listed) or listed) do
    readTickets(ticketsOf(q, batch), inList)
  end

  local ids, s, l = {}, 1, 1
  while #ids < n and (sorted[s] or inList[l]) do
    if sorted[s] and (not inList[l] or inLineOrder(sorted[s], inList[l])) then
      ids[#ids + 1], s = sorted[s].id, s + 1
    else
      ids[#ids + 1], l = inList[l].id, l + 1
    end
  end
  return ids, unfinished
end

-- newReply returns what a claim hands out: the ids, each batch's state with its length, and the size.
-- A claim that has read just their bodies adds those too.
local function newReply()
  return {ids = {}, batches = {}, size = 0}
end

-- fitting returns how many of some tasks the reply has room for.
local function fitting(reply, states)
  local total, size = reply.size, 0
  for i, state in ipairs(states) do
    if state ~= states[i - 1] then
      size = unpackFrom('>I4', state, 14)
    end
    total = total + size
    if total >= REPLY_KIB then
      return i
    end
  end
  return #states
end

local function lease(q, batch, claim)
  batch.place, batch.token, batch.at, batch.progress = RUNNING, claim.token, now + claim.lease, 0
  put(q, batch)
end

-- addToReply takes tasks with the state that they had before their lease.
local function addToReply(reply, ids, state)
  local all, n, batches, size = reply.ids, #reply.ids, reply.batches, unpackFrom('>I4', state, 14)
  for i = 1, #ids do
    all[n + i] = ids[i]
  end
  batches[#batches + 1], batches[#batches + 2] = state, #ids
  reply.size, reply.large = reply.size + size * #ids, reply.large or size > 1
end

-- handOut leases a lifted batch, and adds it to the reply.
local function handOut(q, batch, state, claim, reply)
  addToReply(reply, batch.ids, state)
  batch.mark = 0
  lease(q, batch, claim)
end

-- take lifts the first n candidates, and calls place with each batch of them, which must put it.
local function take(q, ids, states, n, labels, place)
  local cut = 0
  for _, batch in ipairs(group(ids, states, n, labels)) do
    cut = cut + (batch.place == LISTED and #batch.ids or 0)
    lift(q, batch, true)
    place(batch, batch.first)
  end
  if cut > 0 then
    cutFront(q, LISTED, cut)
  end
end

-- handOutFirst hands out the first n candidates. If all are in the list "line", they have one
-- profile and none has failed, so it need not decode their states.
local function handOutFirst(q, ids, states, n, claim, reply)
  local meta = q.meta
  if meta.sorted or n == 0 then
    return take(q, ids, states, n, nil, function(batch, first)
      handOut(q, batch, states[first], claim, reply)
    end)
  end
  local ends, first = now + claim.lease, 1
  while first <= n do
    local last, stored = endOfBatch(states, first, n)
    local batchIDs = {unpack(ids, first, last)}
    addToReply(reply, batchIDs, states[first])
    setState(q, batchIDs, leasedState(states[first], claim.token, ends), stored)
    first = last + 1
  end
  write('SADD', q.running, {unpack(ids, 1, n)})
  local field = 'running\n' .. meta.profile
  q.counts[field] = (q.counts[field] or 0) + n
  add(meta, 'line', -n)
  meta.expiry = math.min(meta.expiry or NEVER, ends)
  cutFront(q, LISTED, n)
end

-- claimInOrder hands out the first tasks of the line, and tells whether it stopped short of some.
local function claimInOrder(q, claim, reply)
  local ids, unfinished = candidates(q, claim, claim.max)
  if ids[1] then
    local states = statesOf(q, ids)
    handOutFirst(q, ids, states, fitting(reply, states), claim, reply)
  end
  return unfinished
end

local function contentsOf(q, reply)
  local ids = reply.ids
  return {
    ids, reply.batches, reply.bodies or ids[1] and bodiesOf(q, ids) or ids,
    reply.large and call('HMGET', q.base .. 'payloads', unpack(ids)) or {},
  }
end

-- readClaim reads a claim's header, and its profiles from a text of their own. A claim that may fill
-- takes no task while more wait to move into key lines, since another script follows.
local function readClaim(header, profiles)
  local token, max, length, waits, fair, mayFill, digest = unpackFrom('>c8I4dBBBI4c0', header)
  local claim = {
    token = token, max = max, lease = length, waits = waits == 1, fair = fair == 1, mayFill = mayFill == 1, digest = digest,
  }
  local at = 1
  while at <= #profiles do
    local profile
    profile, at = unpackFrom('>I4c0', profiles, at)
    claim.profiles = claim.profiles or {}
    claim.profiles[profile] = true
  end
  return claim
end
