-- Returns a cursor and a page of tasks in the order of their push times, each as
-- its status, id, state and lease.
--
-- ARGV: status, job, profile, whether the newest come first, limit and cursor.

local status, job, profile = ARGV[1], ARGV[2], ARGV[3]
local newest, limit, cursor = ARGV[4] == '1', tonumber(ARGV[5]), tonumber(ARGV[6])

local REPLY_BYTES = 8 * 1024 * 1024

local function inOrder(a, b)
  if newest then
    return a > b
  end
  return a < b
end

-- The tasks to consider: their push times, and their ids by those.
local times, ids = {}, {}

local function consider(pushed, id)
  times[#times + 1], ids[pushed] = pushed, id
end

local function considerIndex(name)
  local from, found = cursor and '(' .. ARGV[6], nil
  if newest then
    found = call('ZRANGE', base .. name, from or '+inf', '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', CHUNK + 1, 'WITHSCORES')
  else
    found = call('ZRANGE', base .. name, from or '-inf', '+inf', 'BYSCORE', 'LIMIT', '0', CHUNK + 1, 'WITHSCORES')
  end
  for i = 1, #found, 2 do
    consider(tonumber(found[i + 1]), found[i])
  end
end

local function considerRunning()
  for _, id in ipairs(call('HKEYS', LEASES)) do
    local pushed = tonumber(call('ZSCORE', base .. 'live', id))
    if not cursor or inOrder(cursor, pushed) then
      consider(pushed, id)
    end
  end
end

local function matches(task, found)
  return (status == '' or found == status) and (profile == '' or task.profile == profile) and
    (job == '' or task.lane:match('^[^\n]*') == job)
end

open(call('HGET', STATES, SELF))
promote() -- so that a few due tasks need not be sought among all the delayed

if status == '' then
  for _, name in ipairs({'live', 'pending', 'finished', 'failed'}) do
    considerIndex(name)
  end
elseif status == 'running' then
  considerRunning()
elseif status == 'waiting' then
  considerIndex('live')
  if (queue.due or NEVER) <= now then
    considerIndex('pending')
  end
else
  considerIndex(status)
end
table.sort(times, inOrder)

local page, bytes = {}, 0
for i, pushed in ipairs(times) do
  if i > CHUNK or bytes > REPLY_BYTES then
    return {times[i - 1], page}
  end
  local id = ids[pushed]
  local state, lease = call('HGET', STATES, id), call('HGET', LEASES, id)
  local task = decode(id, state)
  local found = statusOf(task, lease)
  bytes = bytes + #state
  if matches(task, found) then
    if #page == limit then
      return {times[i - 1], page}
    end
    page[#page + 1] = {found, id, state, lease, false}
  end
end
return {0, page}
