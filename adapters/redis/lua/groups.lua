-- Tasks of one group run one at a time, in order.
--
-- A group is a doubly linked list, so any task can leave it at once. The hash "groups" has the last
-- task of each, and "next" and "previous" have each task's neighbours. All groups share these three
-- hashes, so a batch of tasks from many groups takes no more commands than one task.

local function groupKeysOf(q, ids)
  local keys = bodiesOf(q, ids)
  for i, body in ipairs(keys) do
    local _, key = unpackFrom(BODY_KEYS, body, BODY_KEYS_AT)
    keys[i] = key
  end
  return keys
end

-- partOf returns the tasks at some positions of a batch.
local function partOf(batch, positions)
  if #positions == #batch.ids then
    return batch
  end
  local part = {}
  for field, value in pairs(batch) do
    part[field] = value
  end
  part.ids, part.stored = {}, batch.stored and {}
  for n, i in ipairs(positions) do
    part.ids[n] = batch.ids[i]
    if part.stored then
      part.stored[n] = batch.stored[i]
    end
  end
  return part
end

-- joinGroups adds the tasks of a batch to the backs of their groups. It calls store with those that are
-- the first of theirs, and with the others.
function joinGroups(q, batch, store)
  local keys = groupKeysOf(q, batch.ids)
  local stored, lasts = call('HMGET', q.base .. 'groups', unpack(keys)), {}
  local positions, forward, backward = {[FIRST] = {}, [BEHIND] = {}}, {}, {}
  for i, id in ipairs(batch.ids) do
    local last = lasts[keys[i]] or stored[i]
    if last then
      local n = #forward
      forward[n + 1], forward[n + 2], backward[n + 1], backward[n + 2] = last, id, id, last
    end
    lasts[keys[i]] = id
    table.insert(positions[last and BEHIND or FIRST], i)
  end

  local fields = {}
  for key, id in pairs(lasts) do
    fields[#fields + 1], fields[#fields + 2] = key, id
  end
  call('HSET', q.base .. 'groups', unpack(fields))
  if forward[1] then
    call('HSET', q.base .. 'next', unpack(forward))
    call('HSET', q.base .. 'previous', unpack(backward))
  end
  for standing = FIRST, BEHIND do
    if positions[standing][1] then
      local part = partOf(batch, positions[standing])
      part.group = standing
      enqueue(q, part, batch.justDue)
      store(q, part)
    end
  end
end

-- unlinkFirst removes the first tasks of some groups. Their successors are left to advanceGroups,
-- since the caller may have loaded their states already.
local function unlinkFirst(q, ids, notBefore)
  q.advancing, q.notBefore = q.advancing or {}, q.notBefore or {}
  local advancing, before, alone = q.advancing, #q.advancing, {}
  for i, successor in ipairs(call('HMGET', q.base .. 'next', unpack(ids))) do
    if successor then
      advancing[#advancing + 1], q.notBefore[successor] = successor, notBefore
    else
      alone[#alone + 1] = ids[i]
    end
  end
  if #advancing > before then
    call('HDEL', q.base .. 'next', unpack(ids))
    call('HDEL', q.base .. 'previous', unpack(advancing, before + 1))
  end
  if alone[1] then
    call('HDEL', q.base .. 'groups', unpack(groupKeysOf(q, alone)))
  end
end

-- unlinkWaiting removes a task that waits for an earlier one, or did until this script.
local function unlinkWaiting(q, id)
  local notBefore = q.notBefore and q.notBefore[id]
  if notBefore then
    q.notBefore[id] = nil
    return unlinkFirst(q, {id}, notBefore)
  end
  local forward, backward = q.base .. 'next', q.base .. 'previous'
  local successor, predecessor = call('HGET', forward, id), call('HGET', backward, id)
  if successor then
    call('HSET', forward, predecessor, successor)
    call('HSET', backward, successor, predecessor)
  else
    call('HSET', q.base .. 'groups', groupKeysOf(q, {id})[1], predecessor)
  end
  call('HDEL', forward, successor and id or predecessor)
  call('HDEL', backward, id)
end

-- forgetDebounce removes what debounce.lua has noted of some tasks, unless that names later ones by now.
local function forgetDebounce(q, ids)
  local texts, gone = bodiesOf(q, ids), {}
  for i, body in ipairs(texts) do
    local _, _, text = unpackFrom(BODY_KEYS, body, BODY_KEYS_AT)
    texts[i] = text
  end
  for i, id in ipairs(call('HMGET', q.base .. 'debounced', unpack(texts))) do
    gone[#gone + 1] = id == ids[i] and texts[i] or nil
  end
  if gone[1] then
    call('HDEL', q.base .. 'debounced', unpack(gone))
  end
end

-- leaveGroups takes a batch out of its groups, if it is in them. The next tasks wait out a lease that was taken away.
function leaveGroups(q, batch, leaseEnd)
  if batch.group == FIRST then
    unlinkFirst(q, batch.ids, math.max(leaseEnd or 0, now))
  elseif batch.group == BEHIND then
    for _, id in ipairs(batch.ids) do
      unlinkWaiting(q, id)
    end
  end
  if batch.debounce ~= 0 then
    forgetDebounce(q, batch.ids)
  end
  batch.group, batch.debounce = OUTSIDE, 0
end

-- advanceGroups lets the tasks run that have become the first of their groups.
local function advanceGroups(q)
  local ids, times = {}, {}
  for _, id in ipairs(q.advancing) do
    if q.notBefore[id] then -- or else it has left too
      local n = #ids + 1
      ids[n], times[n], q.notBefore[id] = id, q.notBefore[id], nil
    end
  end
  q.advancing = nil
  for first = 1, #ids, CHUNK do
    local last = math.min(first + CHUNK - 1, #ids)
    local chunk, labels = {unpack(ids, first, last)}, {unpack(times, first, last)}
    for _, batch in ipairs(group(chunk, statesOf(q, chunk), #chunk, labels)) do
      lift(q, batch)
      batch.group, batch.due = FIRST, math.max(batch.due, labels[batch.first])
      if batch.place == IN_GROUP then
        enqueue(q, batch, true)
      end
      put(q, batch)
    end
  end
end
