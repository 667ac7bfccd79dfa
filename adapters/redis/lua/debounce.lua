-- A debounced push replaces the task with its text that has not started. The hash "debounced" has
-- the last task that was added with each text, until that has run or is deleted.

local function debounceOf(state)
  return state:byte(88)
end

local function withoutDue(state)
  return state:sub(1, 21) .. '\0\0\0\0\0\0\0\0' .. state:sub(30)
end

-- findReplaceable returns, by text, the ids of the tasks that pushes with some texts would replace,
-- and of the buried ones that they would supersede.
local function findReplaceable(q, texts)
  local found, buried, ids, theirTexts = {}, {}, {}, {}
  for i, id in ipairs(texts[1] and call('HMGET', q.base .. 'debounced', unpack(texts)) or texts) do
    if id then
      ids[#ids + 1], theirTexts[#ids + 1] = id, texts[i]
    end
  end
  for i, state in ipairs(ids[1] and statesOf(q, ids) or ids) do
    if placeOf(state) < RUNNING and debounceOf(state) == REPLACEABLE then
      found[theirTexts[i]] = ids[i]
    elseif placeOf(state) == BURIED then
      buried[theirTexts[i]] = ids[i]
    end
  end
  return found, buried
end

local function supersede(q, ids)
  for _, batch in ipairs(ids[1] and load(q, ids) or ids) do
    batch.debounce = SUPERSEDED
    save(q, batch)
  end
end

-- lastOfEach returns the tasks that some rows replace, and the last row for each. The others change
-- nothing that it does not change again, unless they are awaited.
local function lastOfEach(rows, targets)
  local ids, last = {}, {}
  for _, row in ipairs(rows) do
    local id = targets[row.insertion]
    local earlier = last[id]
    if not earlier then
      ids[#ids + 1] = id
    elseif earlier.awaited or earlier.state:byte(3) == 1 then
      row.awaited = true
    end
    last[id] = row
  end
  return ids, last
end

-- replace gives tasks the messages of the rows that addRows has set aside. By insertion, it takes the
-- id of each one's task, and its maximum delay or zero.
local function replace(q, rows, targets, maxDelays)
  local ids, last = lastOfEach(rows, targets)
  local states, bodies, labels, fields = statesOf(q, ids), bodiesOf(q, ids), {}, {}
  local state, new -- the last row's state, and that decoded
  for i, id in ipairs(ids) do
    local row, maxDelay = last[id], maxDelays[last[id].insertion]
    if row.state ~= state then
      state, new = row.state, decode(pack('>I4c0', 0, row.state))
    end
    local _, pushed, keysLength = unpackFrom('>ddI4', bodies[i])
    local message = row.body:sub(5 + unpackFrom('>I4', row.body))
    fields[2 * i - 1], fields[2 * i] = id, bodies[i]:sub(1, BODY_KEYS_AT - 1 + keysLength) .. message

    row.new, row.due = new, math.max(new.due, now + new.delay)
    labels[i] = row.awaited and row or new
    if maxDelay > 0 and pushed + maxDelay < row.due then
      row.due, labels[i] = pushed + maxDelay, row
    end
    if placeOf(states[i]) <= DELAYED then -- it has no ticket, so tasks need not part for their old due times
      states[i] = withoutDue(states[i])
    end
  end
  call('HSET', q.base .. 'bodies', unpack(fields))

  for _, batch in ipairs(group(ids, states, #ids, labels)) do
    local row = last[batch.ids[1]]
    lift(q, batch)
    if batch.size > 1 then
      call('HDEL', q.base .. 'payloads', unpack(batch.ids))
    end
    batch.rank, batch.profile, batch.size, batch.tally = row.new.rank, row.new.profile, row.new.size, row.new.tally
    batch.due, batch.awaited = row.due, row.awaited and 1 or math.max(batch.awaited, row.new.awaited)
    enqueue(q, batch)
    put(q, batch)
  end
  for _, id in ipairs(ids) do
    if last[id].payload then
      call('HSET', q.base .. 'payloads', id, last[id].payload)
    end
  end
end
