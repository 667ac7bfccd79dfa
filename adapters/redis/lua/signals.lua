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
  [string.char(UNBLOCK)] = {unblocks = 1, opens = 0, runs = 0},
  [string.char(SUBTRACT_OPEN)] = {unblocks = 0, opens = 1, runs = 0},
  [string.char(ADD_RUN)] = {unblocks = 0, opens = 0, runs = 1},
  [string.char(ADD_RUN, SUBTRACT_OPEN)] = {unblocks = 0, opens = 1, runs = 1},
}
local WIDEST_SUMMED = 8 -- a wider range is quicker as one operation
local sums = {}         -- by queue: ids in the order of their first signals, and under "of" the sum for each

local function addToSums(q, prefix, first, last, each, senders)
  sums[q] = sums[q] or {of = {}}
  local ids, n = sums[q], #senders.ids
  for number = first, last do
    local id = prefix .. suffixOf(number)
    local sum = ids.of[id]
    if not sum then
      sum, budget = {unblocks = 0, opens = 0, runs = 0, bytes = 0}, budget - 1
      ids[#ids + 1], ids.of[id] = id, sum
    end
    sum.unblocks, sum.opens, sum.runs = sum.unblocks + n * each.unblocks, sum.opens + n * each.opens, sum.runs + n * each.runs
    sum.bytes = sum.bytes + n * each.runs * senders.size * 1024
  end
end

local function applySums()
  for q, ids in pairs(sums) do
    local labels = {}
    for i, id in ipairs(ids) do
      local sum = ids.of[id]
      labels[i] = sum.opens + sum.runs == 0 and sum.unblocks or sum
    end
    for _, batch in ipairs(group(ids, statesOf(q, ids), #ids, labels)) do
      local sum = ids.of[batch.ids[1]]
      local counts = sum.opens + sum.runs > 0
      if batch.waits > sum.unblocks and not counts then -- it stays where it is
        batch.waits = batch.waits - sum.unblocks
        save(q, batch)
      elseif counts or batch.waits > 0 then
        lift(q, batch)
        if counts then
          local c = countersOf(batch)
          c.open, c.runs, c.bytes = c.open - sum.opens, c.runs + sum.runs, c.bytes + sum.bytes
        end
        receive(q, batch, {tasks = sum.unblocks, signals = sum.unblocks > 0 and string.char(UNBLOCK) or ''})
      end
    end
    sums[q] = nil
  end
end

-- send dispatches the signals of one announcement.
local function send(from, batch, events)
  local LINK = '>I4c0I4c0I4I4c10' -- queue, prefix, first, last, the signal for each event
  local MAX_CAUSE = 200
  local causeID, causeError = batch.counters.causeID, batch.counters.causeError
  if events[ON_ABANDONED] then
    causeID, causeError = batch.ids[1], ''
  elseif batch.place == BURIED then
    causeID, causeError = batch.ids[1], batch.error:sub(1, MAX_CAUSE)
  end
  local at = 1
  while at <= #batch.links do
    local queue, prefix, first, last, onEvent
    queue, prefix, first, last, onEvent, at = unpackFrom(LINK, batch.links, at)
    local signals = ''
    for event = ON_RAN, ON_DROPPED do
      if events[event] and onEvent:byte(event) ~= 0 then
        signals = signals .. onEvent:sub(event, event)
      end
    end
    local target = SUMMED[signals] and last - first < WIDEST_SUMMED and targetNow(from, queue)
    if target then
      addToSums(target, prefix, first, last, SUMMED[signals], batch)
    elseif signals ~= '' then
      applySums() -- they came first
    end
    for start = first, signals ~= '' and not target and last or -1, CHUNK do
      local stop = math.min(start + CHUNK - 1, last)
      dispatch(from, {
        kind = 'signal', queue = queue, weight = stop - start + 1, prefix = prefix, first = start, last = stop, signals = signals,
        tasks = #batch.ids, bytes = #batch.ids * batch.size * 1024, causeID = causeID, causeError = causeError,
      })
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
    send(a.q, a.batch, a.events)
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
-- new, and of those whose outboxes are not empty.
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
  for key in pairs(buffered) do
    flush(key)
  end
  return {new, busy}
end
