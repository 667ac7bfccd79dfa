-- Carries out a person's action.
--
-- ARGV: the action; for an edit the rank, profile and delay, each empty to keep
-- it; then the ids. Returns for each id "ok", "missing", or the wrong status.

local action, rank, profile, delay = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

local NO_TOKEN = ('\0'):rep(8)

local function leaveLine(task)
  local key, heads = lineKey(task.profile, task.lane), base .. 'heads:' .. task.profile
  call('ZREM', key, pack(TICKET, task.rank, task.due, task.size, #task.id, task.id))
  call('ZREM', heads, pack(HEAD, task.rank, task.due, task.lane))
  local first = call('ZRANGE', key, '0', '0')[1]
  if first then
    local firstRank, firstDue = unpackFrom(TICKET, first)
    call('ZADD', heads, '0', pack(HEAD, firstRank, firstDue, task.lane))
  end
  count(queue.waiting, task.profile, -1)
end

-- lift takes a task out of all that points to it.
local function lift(task)
  if task.status == WAITING then
    call('ZREM', base .. 'live', task.id)
    if call('HDEL', LEASES, task.id) == 0 then
      leaveLine(task)
    end
  elseif task.status == PENDING then
    call('ZREM', base .. 'pending', task.id)
    count(queue.delayed, task.profile, -call('ZREM', base .. 'delayed:' .. task.profile, task.id))
  elseif task.status == FINISHED then
    call('ZREM', base .. 'finished', task.id)
    call('ZREM', AWAITED, task.id)
    if call('ZREM', HISTORY, task.id) == 1 then
      queue.kept = queue.kept - 1
      countBytes(-sizeOf(encode(task)))
    end
  else
    call('ZREM', base .. 'failed', task.id)
  end
end

local actions = {}

function actions.retry(task, batch)
  lift(task)
  if task.status == FAILED then
    task.attempts, task.lost, task.unknown, task.mark, task.token = 0, 0, 0, 0, NO_TOKEN
  end
  schedule(batch, task, 0)
end

function actions.cancel(task, _, lease)
  lift(task)
  task.error, task.mark, task.token = 'cancelled', CANCELLED, lease and unpackFrom(LEASE, lease) or NO_TOKEN
  bury(task)
end

function actions.delete(task)
  lift(task)
  erase({task.id})
end

function actions.edit(task, batch)
  if task.status ~= FAILED then
    lift(task)
  end
  task.rank, task.profile = rank or task.rank, profile ~= '' and profile or task.profile
  if task.status == FAILED then
    call('HSET', STATES, task.id, encode(task))
  elseif delay then
    schedule(batch, task, delay)
  else
    place(batch, task, encode(task))
  end
end

function actions.await(task, _, lease)
  task.awaited = 1
  call('HSET', STATES, task.id, encode(task))
  if lease then
    local token, _, expiry, progress = unpackFrom(LEASE, lease)
    call('HSET', LEASES, task.id, newLease(token, 1, expiry, progress, task.profile))
  elseif call('ZREM', HISTORY, task.id) == 1 then
    queue.kept = queue.kept - 1
    countBytes(-sizeOf(encode(task)))
    call('ZADD', AWAITED, task.ended, task.id)
  end
end

local appliesTo = {
  retry = {failed = true, pending = true},
  cancel = {pending = true, waiting = true, running = true},
  edit = {pending = true, waiting = true, failed = true},
}

local function change(task)
  local lease = call('HGET', LEASES, task.id)
  local status = statusOf(task, lease)
  if appliesTo[action] and not appliesTo[action][status] then
    return status
  end
  local batch = newBatch()
  actions[action](task, batch, lease)
  write(batch)
  return 'ok'
end

open(call('HGET', STATES, SELF))
local outcomes = {}
for i = 5, #ARGV do
  local task = load(ARGV[i])
  outcomes[i - 4] = task and change(task) or 'missing'
end
return outcomes
