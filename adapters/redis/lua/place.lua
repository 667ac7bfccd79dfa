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

-- A batch gathers the arguments of calls, so that the calls do not grow with the
-- number of tasks. The nils make room for one task: growing a table is slow.
local function newBatch()
  return {states = {nil, nil}, live = {nil, nil}, lines = {}, pending = false}
end

-- place adds a task to a batch. The state is the task, encoded. A task may bring
-- the key of its line along.
local function place(batch, task, state)
  local id, rank, due = task.id, task.rank, task.due
  local listing, list, score, member
  if task.status == WAITING then
    local key = task.line or lineKey(task.profile, task.lane)
    listing, list = batch.live, batch.lines[key]
    if not list then
      list = {nil, nil, profile = task.profile, lane = task.lane, rank = rank, due = due}
      batch.lines[key] = list
    elseif rank < list.rank or rank == list.rank and due < list.due then
      list.rank, list.due = rank, due
    end
    score, member = '0', pack(TICKET, rank, due, task.size, #id, id)
  else
    batch.pending, batch.delays = batch.pending or {}, batch.delays or {}
    listing, list = batch.pending, batch.delays[task.profile] or {due = due}
    batch.delays[task.profile], list.due = list, math.min(list.due, due)
    score, member = due, id
  end

  local states, n = batch.states, #list
  list[n + 1], list[n + 2] = score, member
  n = #listing
  listing[n + 1], listing[n + 2] = task.pushed, id
  n = #states
  states[n + 1], states[n + 2] = id, state
end

-- join adds tickets to a line, which has the rank and due time of their best.
local function join(key, line)
  local first = queue.waiting[line.profile] and call('ZRANGE', key, '0', '0')[1]
  count(queue.waiting, line.profile, call('ZADD', key, unpack(line)))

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

-- index enters a batch in all that points to its tasks.
local function index(batch)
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
end

-- write stores a batch, and the queue's record with it.
local function write(batch)
  index(batch)
  call('HSET', STATES, SELF, cmsgpack.pack(queue), unpack(batch.states))
end
