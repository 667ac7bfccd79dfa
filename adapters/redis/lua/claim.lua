-- Taking tasks from the front of the line.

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

local function lease(q, batch, claim)
  batch.place, batch.token, batch.at, batch.progress = RUNNING, claim.token, now + claim.lease, 0
  put(q, batch)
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

-- handOutFirst hands out the first n candidates.
local function handOutFirst(q, ids, states, n, claim, reply)
  if q.meta.sorted or n == 0 then
    return take(q, ids, states, n, nil, function(batch, first)
      handOut(q, batch, states[first], claim, reply)
    end)
  end
  handOutListed(q, ids, states, n, claim, reply)
  local field = 'running\n' .. q.meta.profile
  q.counts[field] = (q.counts[field] or 0) + n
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
