-- What one task does to others, and the outbox.
--
-- An operation, or op, is a signal to a range of tasks, some tasks to add, or an addition to
-- one. A script does it at once if it can. If the target is in another slot of a Cluster, or
-- the script has done enough, it goes to the outbox of the queue that it came from, and
-- outbox.go passes it on. No signal overtakes what is in its queue's outbox.
--
-- ARGV[1] of every script that has this file is 1 in a Cluster.

local UNBLOCK, SUBTRACT_OPEN, ADD_FAILED, SUBTRACT_FAILED, SUBTRACT_HOLD, ADD_RUN, REMOVE, REMOVE_DORMANT = 1, 2, 3, 4, 5, 6, 7, 8
local ADD_STUCK_OPEN, SUBTRACT_STUCK_OPEN, ADD_STUCK_WAIT, SUBTRACT_STUCK_WAIT = 9, 10, 11, 12

local budget = 2 * CHUNK -- how many more tasks the operations of this script may touch
local queues = {}        -- those that it has opened, by their names as keys have them

local function track(q, name)
  q.name, q.running, q.counts, q.noted, q.erased = name, q.base .. 'running', {}, {}, {}
  queues[name] = q
  return q
end

local own = track(openOwn(), KEYS[1]:match('{queue:(.*)}:$'))

-- reach returns a queue, unless this script cannot write to it.
local function reach(name)
  if queues[name] or ARGV[1] == '1' then
    return queues[name]
  end
  local base = KEYS[1]:match('^[^{]*') .. '{queue:' .. name .. '}:'
  local q = newQueue(base, call('HGET', base .. 'states', SELF))
  return q and track(q, name)
end

local function addCounters(batch, counters, links)
  local sum, more = countersOf(batch), decodeCounters(counters)
  for _, field in ipairs({'open', 'holds', 'size', 'last'}) do
    sum[field] = sum[field] + more[field]
  end
  batch.links = batch.links .. links
end

-- receive applies signals to a batch that was lifted, and has it put or erased.
local function receive(q, batch, op)
  local n = op.tasks
  for i = 1, #op.signals do
    local signal = op.signals:byte(i)
    if signal == REMOVE or signal == REMOVE_DORMANT and batch.place == DORMANT then
      return erase(q, batch)
    elseif signal == UNBLOCK then
      batch.waits = math.max(batch.waits - n, 0)
      if batch.waits == 0 and batch.place <= BLOCKED then
        release(batch)
        enqueue(q, batch, true)
      end
    elseif signal ~= REMOVE_DORMANT then
      local c = countersOf(batch)
      if signal == SUBTRACT_OPEN then
        c.open = c.open - n
      elseif signal == SUBTRACT_HOLD then
        c.holds = c.holds - n
      elseif signal == ADD_RUN then
        c.runs, c.bytes = c.runs + n, c.bytes + op.bytes
      elseif signal == ADD_FAILED then
        c.failed, c.causeID, c.causeError = c.failed + n, op.causeID, op.causeError
      elseif signal == SUBTRACT_FAILED then
        c.failed, c.causeID, c.causeError = c.failed - n, '', ''
      elseif signal == ADD_STUCK_OPEN or signal == SUBTRACT_STUCK_OPEN then
        c.stuckOpen = math.max(c.stuckOpen + (signal == ADD_STUCK_OPEN and n or -n), 0)
      elseif signal == ADD_STUCK_WAIT or signal == SUBTRACT_STUCK_WAIT then
        c.stuckWaits = math.max(c.stuckWaits + (signal == ADD_STUCK_WAIT and n or -n), 0)
      end
    end
  end
  if batch.wasPlace >= LISTED and batch.wasPlace < RUNNING then
    batch.place = SORTED
  end
  put(q, batch)
end

-- isAffected is false for a follow-up that has been called for, which is left as it is.
local function isAffected(batch, signals)
  for i = 1, #signals do
    local signal = signals:byte(i)
    if not (signal == REMOVE_DORMANT and batch.place ~= DORMANT or signal == UNBLOCK and batch.waits == 0) then
      return true
    end
  end
  return false
end

-- The ends of ids, by their numbers. Trees repeat them, and formatting a number is slow.
local suffixes = {[0] = ''}

local function suffixOf(number)
  suffixes[number] = suffixes[number] or ('.%d'):format(number)
  return suffixes[number]
end

local function signal(q, op)
  local ids, prefix, before = {}, op.prefix, op.first - 1
  for n = op.first, op.last do
    ids[n - before] = prefix .. suffixOf(n)
  end
  for _, batch in ipairs(load(q, ids)) do
    if isAffected(batch, op.signals) then
      lift(q, batch)
      receive(q, batch, op)
    end
  end
end

local function perform(q, op)
  budget = budget - op.weight
  if op.kind == 'signal' then
    signal(q, op)
  elseif op.kind == 'rows' then
    return addRows(q, op)
  else
    local batch = loadOne(q, op.id)
    if batch then -- neither its status nor its place changes, as it has a descendant that is running
      addCounters(batch, op.counters, op.links)
      save(q, batch)
    end
  end
end

-- targetNow returns the queue that an operation from another is for, if it can be done at once.
local function targetNow(from, name, kind)
  return budget > 0 and (kind == 'rows' or not from.meta.outbox) and reach(name)
end

-- dispatch does an operation that comes from a queue, or leaves it in that queue's outbox.
local function dispatch(from, op)
  local meta, target = from.meta, targetNow(from, op.queue, op.kind)
  if target then
    return perform(target, op)
  end
  -- Numbers follow the clock, so none comes twice even if the server loses its data.
  meta.sent, meta.outbox = math.max((meta.sent or 0) + 1, now), (meta.outbox or 0) + 1
  call('RPUSH', from.base .. 'outbox', pack('>dI4I4c0', meta.sent, op.weight, #op.queue, op.queue) .. cmsgpack.pack(op))
end

-- The signals of successes are summed up for each task, since in a graph many go to the same few.
local SUMMED = {
  [string.char(UNBLOCK)] = {unblocks = true},
  [string.char(SUBTRACT_OPEN)] = {opens = 1, runs = 0},
  [string.char(ADD_RUN)] = {opens = 0, runs = 1},
  [string.char(ADD_RUN, SUBTRACT_OPEN)] = {opens = 1, runs = 1},
}
local WIDEST_SUMMED = 8 -- a wider range is quicker as one operation

-- By queue: the ids in the order of their first signals, and under "of" the sum for each.
local unblockSums, counterSums = {}, {}

-- addToSums notes the signals of n tasks, each of a size in KiB, to a range of others.
local function addToSums(q, prefix, first, last, each, n, size)
  local sums = each.unblocks and unblockSums or counterSums
  sums[q] = sums[q] or {of = {}}
  local ids, of = sums[q], sums[q].of
  for number = first, last do
    local id = prefix .. suffixOf(number)
    local sum = of[id]
    if not sum then
      ids[#ids + 1], budget = id, budget - 1
    end
    if each.unblocks then
      of[id] = (sum or 0) + n
    else
      sum = sum or {opens = 0, runs = 0, bytes = 0}
      sum.opens, sum.runs, sum.bytes = sum.opens + n * each.opens, sum.runs + n * each.runs, sum.bytes + n * each.runs * size * 1024
      of[id] = sum
    end
  end
end

local function applyUnblocks(q, ids)
  local labels = {}
  for i = 1, #ids do
    labels[i] = ids.of[ids[i]]
  end
  for _, batch in ipairs(group(ids, statesOf(q, ids), #ids, labels)) do
    local unblocks = labels[batch.first]
    if batch.waits > unblocks then -- it stays where it is
      batch.waits = batch.waits - unblocks
      save(q, batch)
    elseif batch.waits > 0 then
      lift(q, batch)
      receive(q, batch, {tasks = unblocks, signals = string.char(UNBLOCK)})
    end
  end
end

local function applyCounters(q, ids)
  local labels = {}
  for i = 1, #ids do
    local sum, last = ids.of[ids[i]], labels[i - 1]
    labels[i] = last and last.opens == sum.opens and last.runs == sum.runs and last.bytes == sum.bytes and last or sum
  end
  for _, batch in ipairs(group(ids, statesOf(q, ids), #ids, labels)) do
    lift(q, batch)
    local c, sum = countersOf(batch), labels[batch.first]
    c.open, c.runs, c.bytes = c.open - sum.opens, c.runs + sum.runs, c.bytes + sum.bytes
    receive(q, batch, {signals = ''})
  end
end

local function applySums()
  for q, ids in pairs(counterSums) do
    applyCounters(q, ids)
    counterSums[q] = nil
  end
  for q, ids in pairs(unblockSums) do
    applyUnblocks(q, ids)
    unblockSums[q] = nil
  end
end

-- signalsOf returns what a link sends for the events of an announcement.
local function signalsOf(announcement, onEvent)
  local signals = ''
  for event = ON_RAN, ON_DROPPED do
    if announcement.events[event] and onEvent:byte(event) ~= 0 then
      signals = signals .. onEvent:sub(event, event)
    end
  end
  return signals
end

local function causeOf(announcement, id)
  local MAX_CAUSE = 200
  local batch = announcement.batch
  if announcement.events[ON_ABANDONED] then
    return id, ''
  elseif batch.place == BURIED then
    return id, batch.error:sub(1, MAX_CAUSE)
  end
  return batch.counters.causeID, batch.counters.causeError
end

-- sendAlong dispatches the signals of n tasks of an announcement. Their links are what a text has from a position on.
-- Known keeps what signalsOf has returned.
local function sendAlong(announcement, links, at, n, firstID, known)
  local LINK = '>I4c0I4c0I4I4c10' -- queue, prefix, first, last, the signal for each event
  local from, size = announcement.q, announcement.batch.size
  while at <= #links do
    local queue, prefix, first, last, onEvent
    queue, prefix, first, last, onEvent, at = unpackFrom(LINK, links, at)
    local signals = known[onEvent] or signalsOf(announcement, onEvent)
    known[onEvent] = signals
    local target = SUMMED[signals] and last - first < WIDEST_SUMMED and targetNow(from, queue)
    if target then
      addToSums(target, prefix, first, last, SUMMED[signals], n, size)
    elseif signals ~= '' then
      applySums() -- they came first
      local causeID, causeError = causeOf(announcement, firstID)
      for start = first, last, CHUNK do
        local stop = math.min(start + CHUNK - 1, last)
        dispatch(from, {
          kind = 'signal', queue = queue, weight = stop - start + 1, prefix = prefix, first = start, last = stop,
          signals = signals, tasks = n, bytes = n * size * 1024, causeID = causeID, causeError = causeError,
        })
      end
    end
  end
end

-- send dispatches the signals of one announcement.
local function send(announcement)
  local ids, stored, known = announcement.batch.ids, announcement.batch.stored, {}
  if not stored then
    return sendAlong(announcement, announcement.batch.links, 1, #ids, ids[1], known)
  end
  local first, at = 1, stored.linksAt + 4
  for i = 1, #ids do
    if i == #ids or stored[i + 1] ~= stored[i] then
      if #stored[i] >= at then
        sendAlong(announcement, stored[i], at, i - first + 1, ids[first], known)
      end
      first = i + 1
    end
  end
end

-- propagate sends the signals of what has happened so far, and of what follows from them. Groups then move up.
local announced = 0
local function propagate()
  while announcements[announced + 1] do
    announced = announced + 1
    local a = announcements[announced]
    announcements[announced] = false
    send(a)
    if not announcements[announced + 1] then
      applySums()
    end
  end
  for _, q in pairs(queues) do
    if q.advancing then
      advanceGroups(q)
    end
    if q.firsts then
      keepGroupsPaused(q)
    end
  end
end

-- grow adds to a batch's tree what ARGV has from a position on: a header, and then so many
-- times what readRows reads. Without a batch it only reads. It returns the next position.
local function grow(q, batch, at)
  local counters, links, topQueue, topID, topCounters, topLinks, parts = unpackFrom('>I4c0I4c0I4c0I4c0I4c0I4c0I4', ARGV[at])
  if batch then
    addCounters(batch, counters, links)
  end
  if batch and topID ~= '' then
    dispatch(q, {kind = 'add', queue = topQueue, weight = 1, id = topID, counters = topCounters, links = topLinks})
  end
  at = at + 1
  for _ = 1, parts do
    local op
    op, at = readRows(at)
    if batch then
      dispatch(q, op)
    end
  end
  return at
end

local function writeCounts(q)
  for field, change in pairs(q.counts) do
    if change ~= 0 and call('HINCRBY', q.base .. 'counts', field, change) == 0 then
      call('HDEL', q.base .. 'counts', field)
    end
  end
  for pageNumber, n in pairs(q.erased) do
    local page = ('%d'):format(pageNumber)
    if call('HINCRBY', q.base .. 'erased', page, n == 1 and '1' or n) == PAGE then
      call('HDEL', q.base .. 'erased', page)
      call('DEL', q.base .. 'page:' .. page)
      for _, index in ipairs({'', ':pending', ':waiting', ':success', ':finished', ':failed'}) do
        call('ZREM', q.base .. 'pages' .. index, page)
      end
    end
  end
end

-- finish writes what the script has gathered. It returns the names of the queues that are
-- new, and of those whose outboxes are not empty; or false if there are none.
local function finish()
  propagate()
  local new, busy = {}, {}
  for name, q in pairs(queues) do
    writeCounts(q)
    local record = cmsgpack.pack(q.meta)
    if record ~= q.record and (q.record or q.meta.seq > 0 or q.meta.idle) then
      write('HSET', q.states, {SELF}, record)
      new[#new + 1] = not q.record and name or nil
    end
    busy[#busy + 1] = q.meta.outbox and name or nil
  end
  flushAll()
  return (new[1] or busy[1]) and {new, busy} or false
end
