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
  for _, run in ipairs(listed[1] and load(q, listed) or listed) do
    readTickets(ticketsOf(q, run), inList)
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

-- newReply returns what a claim hands out: the ids, each run's state with its length, and the size.
local function newReply()
  return {ids = {}, runs = {}, size = 0}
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

local function lease(q, run, claim)
  run.place, run.token, run.at, run.progress = RUNNING, claim.token, now + claim.lease, 0
  put(q, run)
end

-- handOut leases a lifted run, and adds it to the reply with the state that it had.
local function handOut(q, run, state, claim, reply)
  local ids, n = reply.ids, #reply.ids
  for i, id in ipairs(run.ids) do
    ids[n + i] = id
  end
  reply.runs[#reply.runs + 1], reply.runs[#reply.runs + 2] = state, #run.ids
  reply.size, reply.large, run.mark = reply.size + run.size * #run.ids, reply.large or run.size > 1, 0
  lease(q, run, claim)
end

-- take lifts the first n candidates, and calls place with each run of them, which must put it.
local function take(q, ids, states, n, labels, place)
  local cut = 0
  for _, run in ipairs(group(ids, states, n, labels)) do
    cut = cut + (run.place == LISTED and #run.ids or 0)
    lift(q, run, true)
    place(run, run.first)
  end
  if cut > 0 then
    cutFront(q, LISTED, cut)
  end
end

local function contentsOf(q, reply)
  local ids = reply.ids
  return {
    ids, reply.runs, ids[1] and bodiesOf(q, ids) or ids,
    reply.large and call('HMGET', q.base .. 'payloads', unpack(ids)) or {},
  }
end

-- readClaim reads a claim's header, and its profiles from a text of their own.
local function readClaim(header, profiles)
  local token, max, length, waits, digest = unpackFrom('>c8I4dBI4c0', header)
  local claim, at = {token = token, max = max, lease = length, waits = waits == 1, digest = digest}, 1
  while at <= #profiles do
    local profile
    profile, at = unpackFrom('>I4c0', profiles, at)
    claim.profiles = claim.profiles or {}
    claim.profiles[profile] = true
  end
  return claim
end
