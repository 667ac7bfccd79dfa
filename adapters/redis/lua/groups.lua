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
  part.ids, part.stored = {}, batch.stored and {linksAt = batch.stored.linksAt}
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
local function unlinkFirst(q, ids)
  q.advancing, q.isAdvancing = q.advancing or {}, q.isAdvancing or {}
  local advancing, before, alone = q.advancing, #q.advancing, {}
  for i, successor in ipairs(call('HMGET', q.base .. 'next', unpack(ids))) do
    if successor then
      advancing[#advancing + 1], q.isAdvancing[successor] = successor, true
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
  if q.isAdvancing and q.isAdvancing[id] then
    q.isAdvancing[id] = nil
    return unlinkFirst(q, {id})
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

-- lastDebounced returns the debounce texts of some tasks, and the last task with each, as debounce.lua has noted it.
local function lastDebounced(q, ids)
  local texts = bodiesOf(q, ids)
  for i, body in ipairs(texts) do
    local _, _, text = unpackFrom(BODY_KEYS, body, BODY_KEYS_AT)
    texts[i] = text
  end
  return texts, call('HMGET', q.base .. 'debounced', unpack(texts))
end

-- forgetDebounce removes those notes for a batch that has run or is deleted, unless they name later tasks by now.
function forgetDebounce(q, batch)
  if batch.debounce == 0 then
    return
  end
  local gone, texts, lasts = {}, lastDebounced(q, batch.ids)
  for i, id in ipairs(batch.ids) do
    gone[#gone + 1] = id == lasts[i] and texts[i] or nil
  end
  if gone[1] then
    call('HDEL', q.base .. 'debounced', unpack(gone))
  end
  batch.debounce = 0
end

-- buryDebounced takes a batch out of its groups. It calls store with the tasks that are the last with
-- their debounce texts, and with the others, which are superseded.
function buryDebounced(q, batch, store)
  leaveGroups(q, batch, batch.leaseEnd)
  batch.debounce = STARTED -- no push replaces it after a retry
  local current, superseded, _, lasts = {}, {}, lastDebounced(q, batch.ids)
  for i, id in ipairs(batch.ids) do
    table.insert(id == lasts[i] and current or superseded, i)
  end
  if current[1] then
    store(q, partOf(batch, current))
  end
  if superseded[1] then
    local part = partOf(batch, superseded)
    part.debounce = SUPERSEDED
    store(q, part)
  end
end

-- pauseGroups keeps the groups of some tasks from running another before a time.
local function pauseGroups(q, ids, ends)
  local key = q.base .. 'pausedgroups'
  q.meta.groupsPausedUntil = math.max(q.meta.groupsPausedUntil or 0, ends)
  call('ZREMRANGEBYSCORE', key, '-inf', now)
  call('ZADD', key, unpack(scored(groupKeysOf(q, ids), ends)))
  call('PEXPIREAT', key, math.ceil(q.meta.groupsPausedUntil / 1000))
end

-- resumeGroup ends any pause of a task's group, if it is the first there.
local function resumeGroup(q, batch)
  if batch.group == FIRST then
    call('ZREM', q.base .. 'pausedgroups', groupKeysOf(q, batch.ids)[1])
  end
end

-- keepGroupsPaused puts off those of the tasks that enqueue has noted whose groups are paused.
local function keepGroupsPaused(q)
  for _, id in ipairs(q.firsts) do
    local batch = loadOne(q, id)
    if batch and batch.group == FIRST and batch.place < RUNNING then
      local ends = tonumber(call('ZSCORE', q.base .. 'pausedgroups', groupKeysOf(q, batch.ids)[1]))
      if ends and ends > math.max(batch.due, now) then
        lift(q, batch)
        batch.due, batch.place = ends, DELAYED
        put(q, batch)
      end
    end
  end
  q.firsts = nil
end

-- leaveGroups takes a batch out of its groups, if it is in them. A lease that was taken away pauses them until its end.
function leaveGroups(q, batch, leaseEnd)
  if batch.group == FIRST then
    if leaseEnd and leaseEnd > now then
      pauseGroups(q, batch.ids, leaseEnd)
    end
    unlinkFirst(q, batch.ids)
  elseif batch.group == BEHIND then
    for _, id in ipairs(batch.ids) do
      unlinkWaiting(q, id)
    end
  end
  batch.group = OUTSIDE
end

-- advanceGroups lets the tasks run that have become the first of their groups.
local function advanceGroups(q)
  local ids = {}
  for _, id in ipairs(q.advancing) do
    if q.isAdvancing[id] then -- or else it has left too
      ids[#ids + 1], q.isAdvancing[id] = id, nil
    end
  end
  q.advancing = nil
  for first = 1, #ids, CHUNK do
    for _, batch in ipairs(load(q, {unpack(ids, first, math.min(first + CHUNK - 1, #ids))})) do
      lift(q, batch)
      batch.group, batch.due = FIRST, math.max(batch.due, now)
      if batch.place == IN_GROUP then
        enqueue(q, batch, true)
      end
      put(q, batch)
    end
  end
end
