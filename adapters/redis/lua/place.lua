-- Putting tasks where they wait.
--
-- Due tasks stand in lines, one for each profile and lane. A line is a sorted
-- set of tickets, whose bytes sort by rank and then by due time. The heads of a
-- profile hold the same two numbers for the first ticket of each of its lines,
-- so a claim finds the best lines without looking at the others.

local WAITING, PENDING = 1, 2
local TICKET = '>I4dI4I4c0' -- rank, due, size, id
local HEAD = '>I4dc0'       -- rank, due, lane

local function lineKey(profile, lane)
  return base .. 'line:' .. profile .. '\n' .. lane
end

-- stage returns the list in which one call's arguments gather, under a key.
local function stage(lists, key, task)
  local list = lists[key]
  if not list then
    list = {profile = task.profile, lane = task.lane, rank = task.rank, due = task.due, n = 0}
    lists[key] = list
  end
  return list
end

-- A batch gathers tasks, so that the calls do not grow with their number.
local function newBatch()
  return {states = {}, live = {}, lines = {}}
end

-- place adds a task to a batch. The state is the task, encoded.
local function place(batch, task, state)
  local id, rank, due = task.id, task.rank, task.due
  local index, list, score, member
  if task.status == WAITING then
    task.line = task.line or lineKey(task.profile, task.lane)
    index, list = batch.live, stage(batch.lines, task.line, task)
    score, member = '0', pack(TICKET, rank, due, task.size, #id, id)
  else
    batch.pending, batch.delays = batch.pending or {}, batch.delays or {}
    index, list = batch.pending, stage(batch.delays, task.profile, task)
    score, member, rank = due, id, list.rank
  end
  if rank < list.rank or rank == list.rank and due < list.due then
    list.rank, list.due = rank, due
  end

  local states, n = batch.states, list.n
  list[n + 1], list[n + 2], list.n = score, member, n + 2
  n = #index
  index[n + 1], index[n + 2] = task.pushed, id
  n = #states
  states[n + 1], states[n + 2] = id, state
end

local function join(key, line)
  local first = call('ZRANGE', key, '0', '0')[1]
  call('ZADD', key, unpack(line))
  count(queue.waiting, line.profile, line.n / 2)

  if first then
    local rank, due = unpackFrom('>I4d', first)
    if rank < line.rank or rank == line.rank and due <= line.due then
      return
    end
    call('ZREM', base .. 'heads:' .. line.profile, pack(HEAD, rank, due, line.lane))
  end
  call('ZADD', base .. 'heads:' .. line.profile, '0', pack(HEAD, line.rank, line.due, line.lane))
  wake()
end

-- write stores a batch, and the queue's record with it.
local function write(batch)
  if batch.live[1] then
    call('ZADD', base .. 'live', unpack(batch.live))
    for key, line in pairs(batch.lines) do
      join(key, line)
    end
  end
  if batch.pending then
    call('ZADD', base .. 'pending', unpack(batch.pending))
    queue.delayed = queue.delayed or {}
    for profile, list in pairs(batch.delays) do
      count(queue.delayed, profile, call('ZADD', base .. 'delayed:' .. profile, unpack(list)))
      if list.due < (queue.due or NEVER) then
        queue.due = list.due
        wake()
      end
    end
  end
  call('HSET', STATES, SELF, cmsgpack.pack(queue), unpack(batch.states))
end
