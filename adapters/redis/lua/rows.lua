-- Adding tasks.

-- readRows reads some tasks of one queue from ARGV[at] on: their queue with their number and
-- that of their large payloads, then the tasks, then those payloads. It returns an operation for
-- signals.lua, and the next position.
local function readRows(at)
  local queue, n, large = unpackFrom('>I4c0I4I4', ARGV[at])
  local op = {kind = 'rows', queue = queue, weight = n, rows = ARGV[at + 1], payloads = {unpack(ARGV, at + 2, at + 1 + large)}}
  return op, at + 2 + large
end

local function storeNew(q, batch)
  if batch.place >= RAN then
    classify(batch)
  end
  if batch.place >= BURIED and batch.at == 0 then
    batch.at = now
  end
  enter(q, batch)
  save(q, batch)
end

local function enterNew(q, batch)
  if batch.place == LISTED then
    local justDue = batch.due == 0 and batch.delay == 0
    if batch.waits == 0 and batch.delay > 0 then
      release(batch)
    end
    enqueue(q, batch, justDue)
  end
  if batch.place == IN_GROUP then
    joinGroups(q, batch, storeNew)
  else
    storeNew(q, batch)
  end
end

-- addRows stores tasks, but for those that the queue has, or whose insertions are in op.skip. It
-- returns those of the latter that are to replace other tasks, for which op.skip has an id.
local function addRows(q, op)
  -- For each task: its insertion, its id, its state without the page (empty to repeat the
  -- last), its body without the number and the push time, its push time (zero for now), its
  -- failures, and the position of a payload that is kept apart (zero for none).
  local ROW = '>I4I4c0I4c0I4c0dI4c0I4'
  local ids, states, bodies, times, failures, payloads = {}, {}, {}, {}, {}, {}
  local at, n, state, replacing = 1, 0, nil, {}
  for _ = 1, op.weight do
    local insertion, id, newState, body, pushed, failed, payload
    insertion, id, newState, body, pushed, failed, payload, at = unpackFrom(ROW, op.rows, at)
    state = newState ~= '' and newState or state
    local skip = op.skip and op.skip[insertion]
    if not skip then
      n = n + 1
      ids[n], states[n], bodies[n], times[n] = id, state, body, pushed > 0 and pushed or now
      failures[id], payloads[id] = failed ~= '' and failed or nil, op.payloads[payload]
    elseif skip ~= true then
      replacing[#replacing + 1] = {insertion = insertion, state = state, body = body, payload = op.payloads[payload]}
    end
  end
  if n == 0 then
    return replacing
  end

  local known, added, fields = statesOf(q, ids), 0, {}
  for i = 1, n do
    local id = ids[i]
    if not known[i] then
      added = added + 1
      ids[added], states[added] = id, states[i]
      fields[2 * added - 1], fields[2 * added] = id, pack('>ddc0', q.meta.seq + added - 1, times[i], bodies[i])
      if payloads[id] then
        call('HSET', q.base .. 'payloads', id, payloads[id])
      end
      if failures[id] then
        call('HSET', q.base .. 'failures', id, failures[id])
      end
    end
  end
  if added == 0 then
    return replacing
  end
  call('HSET', q.base .. 'bodies', unpack(fields))

  local first = 1
  while first <= added do
    local page, last = number(q, ids, first, added)
    for i = first, last do
      if i == last or states[i + 1] ~= states[i] then
        enterNew(q, decode(pack('>I4c0', page, states[i]), {unpack(ids, first, i)}))
        first = i + 1
      end
    end
  end
  return replacing
end
