-- A task has a body, which never changes, and a state; state.go reads the same formats.
-- Nothing in a state is particular to one task unless it has to be. So tasks that travel
-- together have equal states, and scripts deal with such a batch of them at once.

-- The places where a task can be.
local DORMANT, BLOCKED, DELAYED = 1, 2, 3
local LISTED, SORTED, HELD = 4, 5, 6 -- it is ready: in the list "line", in "sorted", or in a lane
local RUNNING, FORWARDED, BURIED = 7, 8, 9
local RAN, KEPT, AWAITED, HISTORY = 10, 11, 12, 13 -- from KEPT on it has finished, and from AWAITED on retired

local STATUSES = {
  false, 'pending', 'pending', 'waiting', 'waiting', 'waiting', 'running', false, 'failed',
  'success', 'finished', 'finished', 'finished',
}

local RECOVERED, CANCELLED = 1, 2 -- how a task last left a holder that did not settle it
local HAS_KEY, HOLDS_KEY = 1, 2
local NO_TOKEN = '\0\0\0\0\0\0\0\0'

local STATE = '>I4BBBBBI4I4I4ddddc8c24BI4c0I4c0I4c0I4c0I4c0I4c0'
local COUNTERS = '>I4I4I4I4I4I4I4I4dI4c0I4c0'
local TALLY = '>I4I4dd'
local BODY = '>ddI4c0I4c0I4c0' -- number, push time, job, key, unique key; the envelope follows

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
    noJob, profile, lane, failure, result, links, counters = unpackFrom(STATE, state)
  return {
    ids = ids, page = page, place = place, mark = mark, awaited = awaited, member = member, key = key,
    rank = rank, size = size, waits = waits, due = due, at = at, delay = delay, progress = progress,
    token = token, tally = tally, noJob = noJob, profile = profile, lane = lane, error = failure, result = result,
    links = links, counters = counters == '' and NO_COUNTERS or decodeCounters(counters),
  }
end

local function encode(r)
  local c, counters = r.counters, ''
  if c ~= NO_COUNTERS then
    counters = pack(COUNTERS, c.open, c.failed, c.holds, c.size, c.runs, c.last, c.stuckOpen, c.stuckWaits, c.bytes,
      #c.causeID, c.causeID, #c.causeError, c.causeError)
  end
  return pack(STATE, r.page, r.place, r.mark, r.awaited, r.member, r.key, r.rank, r.size, r.waits, r.due, r.at, r.delay,
    r.progress, r.token, r.tally, r.noJob, #r.profile, r.profile, #r.lane, r.lane, #r.error, r.error, #r.result, r.result,
    #r.links, r.links, #counters, counters)
end

-- leasedState is a short way to decode a state, give it a lease, and encode it.
local function leasedState(state, token, ends)
  local page, unchanged, delay = unpackFrom('>c4xxc23xxxxxxxxc8', state)
  return pack('>c4BBc23dc8dc8', page, RUNNING, 0, unchanged, ends, delay, 0, token) .. state:sub(62)
end

local function placeOf(state)
  return state:byte(5)
end

-- group cuts the first n of some tasks into batches, and leaves out those without a state.
-- Tasks with different labels, if there are any, are in different batches.
local function group(ids, states, n, labels)
  local batches, first = {}, 1
  for i = 1, n do
    if i == n or states[i + 1] ~= states[i] or labels and labels[i + 1] ~= labels[i] then
      if states[i] then
        local batch = decode(states[i], {unpack(ids, first, i)})
        batch.first, batches[#batches + 1] = first, batch
      end
      first = i + 1
    end
  end
  return batches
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
