-- A task has a body, which only a debounced push changes, and a state; state.go reads the same formats.
-- Nothing in a state is particular to one task unless it has to be. So tasks that travel
-- together have states that differ only in their pages, which come first, and their links, which come last.
-- Scripts deal with such a batch of them at once.

-- The places where a task can be.
local DORMANT, BLOCKED, IN_GROUP, DELAYED = 1, 2, 3, 4
local LISTED, SORTED, HELD, KEYED = 5, 6, 7, 8 -- it is ready: in the list "line", in "sorted", in a lane, or in a key line
local RUNNING, FORWARDED, BURIED = 9, 10, 11
local RAN, KEPT, AWAITED, HISTORY = 12, 13, 14, 15 -- from KEPT on it has finished, and from AWAITED on retired

local STATUSES = {
  false, 'pending', 'pending', 'pending', 'waiting', 'waiting', 'waiting', 'waiting', 'running', false, 'failed',
  'success', 'finished', 'finished', 'finished',
}

local RECOVERED, CANCELLED = 1, 2 -- how a task last left a holder that did not settle it
local NO_TOKEN = '\0\0\0\0\0\0\0\0'

local STATE = '>I4BBBBBI4I4I4ddddc8c24BBBI4c0I4c0I4c0I4c0I4c0I4c0'
local COUNTERS = '>I4I4I4I4I4I4I4I4dI4c0I4c0'
local TALLY = '>I4I4dd'

-- A body has the task's number and push time; a text that is empty or has its unique key, its
-- group key and its debounce text; its job; its key; and the envelope.
local BODY_KEYS, BODY_KEYS_AT = '>I4c0I4c0I4c0', 21

local function decodeCounters(text)
  local open, failed, holds, size, runs, last, stuckOpen, stuckWaits, bytes, causeID, causeError = 0, 0, 0, 0, 0, 0, 0, 0, 0, '', ''
  if text ~= '' then
    open, failed, holds, size, runs, last, stuckOpen, stuckWaits, bytes, causeID, causeError = unpackFrom(COUNTERS, text)
  end
  return {
    open = open, failed = failed, holds = holds, size = size, runs = runs, last = last, stuckOpen = stuckOpen,
    stuckWaits = stuckWaits, bytes = bytes, causeID = causeID, causeError = causeError,
  }
end

-- Batches without counters share these, until one gets its own from countersOf.
local NO_COUNTERS = decodeCounters('')

local function countersOf(batch)
  if batch.counters == NO_COUNTERS then
    batch.counters = decodeCounters('')
  end
  return batch.counters
end

-- decode returns a batch: a state, and the ids of tasks that have it. A due time of zero is
-- the push time. At is when the lease ends, or when the task did. Size is in KiB.
local function decode(state, ids)
  local page, place, mark, awaited, member, key, rank, size, waits, due, at, delay, progress, token, tally,
    noJob, standing, debounce, profile, lane, failure, result, counters, links = unpackFrom(STATE, state)
  return {
    ids = ids, page = page, place = place, mark = mark, awaited = awaited, member = member, key = key,
    rank = rank, size = size, waits = waits, due = due, at = at, delay = delay, progress = progress,
    token = token, tally = tally, noJob = noJob, group = standing, debounce = debounce, profile = profile,
    lane = lane, error = failure, result = result, links = links,
    counters = counters == '' and NO_COUNTERS or decodeCounters(counters),
  }
end

local function encode(r)
  local c, counters = r.counters, ''
  if c ~= NO_COUNTERS then
    counters = pack(COUNTERS, c.open, c.failed, c.holds, c.size, c.runs, c.last, c.stuckOpen, c.stuckWaits, c.bytes,
      #c.causeID, c.causeID, #c.causeError, c.causeError)
  end
  return pack(STATE, r.page, r.place, r.mark, r.awaited, r.member, r.key, r.rank, r.size, r.waits, r.due, r.at, r.delay,
    r.progress, r.token, r.tally, r.noJob, r.group, r.debounce, #r.profile, r.profile, #r.lane, r.lane,
    #r.error, r.error, #r.result, r.result, #counters, counters, #r.links, r.links)
end

-- leasedState is a short way to decode a state, give it a lease, and encode it.
local function leasedState(state, token, ends)
  local page, unchanged, delay = unpackFrom('>c4xxc23xxxxxxxxc8', state)
  return pack('>c4BBc23dc8dc8', page, RUNNING, 0, unchanged, ends, delay, 0, token) .. state:sub(62)
end

local function placeOf(state)
  return state:byte(5)
end

-- linksAt returns the position of a state's links, with their length.
local function linksAt(state)
  local TEXTS, TEXTS_AT = '>I4c0I4c0I4c0I4c0I4c0', 89
  return (select(6, unpackFrom(TEXTS, state, TEXTS_AT)))
end

-- endOfBatch returns the last position, up to n, of the batch that starts at first. Tasks with different labels,
-- if there are any, are in different batches. If their states differ, it also returns those, with their linksAt.
local function endOfBatch(states, first, n, labels)
  local state, last, at, shared, mixed = states[first], first, nil, nil, false
  for i = first + 1, n do
    local following = states[i]
    if labels and labels[i] ~= labels[first] then
      break
    elseif following ~= state then
      if not shared and state and i - first < 24 then -- many equal states are quicker in a batch of their own
        at = linksAt(state)
        shared = state:sub(5, at - 1)
      end
      if not shared or not following or following:sub(5, at - 1) ~= shared then
        break
      end
      state, mixed = following, true
    end
    last = i
  end
  return last, mixed and {linksAt = at, unpack(states, first, last)} or nil
end

-- group cuts the first n of some tasks into batches, and leaves out those without a state. A batch
-- whose states differ has them in "stored", and the page and the links of the first.
local function group(ids, states, n, labels)
  local batches, first = {}, 1
  while first <= n do
    local last, stored = endOfBatch(states, first, n, labels)
    if states[first] then
      local batch = decode(states[first], {unpack(ids, first, last)})
      batch.first, batch.stored, batches[#batches + 1] = first, stored, batch
    end
    first = last + 1
  end
  return batches
end

-- setState gives tasks a state. If it has the states that they had, each keeps its page and its links.
local function setState(q, ids, state, stored)
  if stored then
    local shared, at = state:sub(5, linksAt(state) - 1), stored.linksAt
    state = {}
    for i = 1, #ids do
      local old = stored[i]
      state[i] = old == stored[i - 1] and state[i - 1] or old:sub(1, 4) .. shared .. old:sub(at)
    end
  end
  write('HSET', q.states, ids, state)
end

local function statesOf(q, ids)
  flush(q.states)
  return call('HMGET', q.states, unpack(ids))
end

local function load(q, ids)
  return group(ids, statesOf(q, ids), #ids)
end

local function loadOne(q, id)
  local state = id ~= SELF and statesOf(q, {id})[1]
  return state and decode(state, {id})
end

local function bodiesOf(q, ids)
  return call('HMGET', q.base .. 'bodies', unpack(ids))
end

-- earliest returns the lowest score of a sorted set, or nothing.
local function earliest(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2])
end

local function hasFailed(batch)
  return batch.place == BURIED or batch.counters.failed > 0
end

-- isStuck is Row.IsStuck of package adapters.
local function isStuck(batch)
  local c = batch.counters
  if batch.place >= RAN then
    return c.open > 0 and c.stuckOpen >= c.open
  end
  return batch.place == BURIED or c.stuckWaits > 0
end

-- statusOf returns the status under which a batch is counted, or false.
local function statusOf(batch)
  return STATUSES[batch.place] and (batch.counters.failed > 0 and 'failed' or STATUSES[batch.place])
end

-- statusNow also knows that a delay may have run out.
local function statusNow(batch)
  local status = statusOf(batch)
  return status == 'pending' and batch.place == DELAYED and batch.due <= now and 'waiting' or status
end
