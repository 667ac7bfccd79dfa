-- Returns the time; a cursor, or -1 at the end; and a page of tasks in the order of their
-- push, each as its id, state and body.
--
-- ARGV: status, job, profile, whether the newest come first, limit, the number of the last
-- task that an earlier page covered, the start of the ids for the listing of progress, key and group.

local status, job, profile = ARGV[1], ARGV[2], ARGV[3]
local newest, limit, cursor, prefix = ARGV[4] == '1', tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]
local key, groupKey = ARGV[8], ARGV[9]

local MAX_PAGES = 64 -- that one call reads
local REPLY_BYTES = 8 * 2 ^ 20

local q = openOwn()

local function inOrder(a, b)
  return newest and a > b or not newest and a < b
end

local function matches(batch)
  if prefix ~= '' then
    return batch.progress > 0
  end
  return (status == '' and batch.place ~= DORMANT or statusNow(batch) == status) and (profile == '' or batch.profile == profile)
end

-- collect adds to found, by their numbers, those of some tasks that the query selects. It
-- returns the statuses under which they are counted.
local function collect(ids, found, firstNumber)
  local states, statuses = statesOf(q, ids), {}
  for _, batch in ipairs(group(ids, states, #ids)) do
    statuses[statusOf(batch)] = true
    for i, body in ipairs(matches(batch) and bodiesOf(q, batch.ids) or {}) do
      local seq, _, keys, taskJob, taskKey = unpackFrom('>ddI4c0I4c0I4c0', body)
      local pushedAgain = firstNumber and seq ~= firstNumber + batch.first + i - 2
      local selected = (job == '' or taskJob == job) and (key == '' or taskKey == key) and
        (groupKey == '' or keys ~= '' and select(2, unpackFrom(BODY_KEYS, keys)) == groupKey)
      if not pushedAgain and selected and (not cursor or inOrder(cursor, seq)) then
        found[#found + 1] = {seq, batch.ids[i], states[batch.first], body}
      end
    end
  end
  return statuses
end

local function pagesIn(index)
  local from = cursor and math.floor(cursor / PAGE) or newest and '+inf' or '-inf'
  if newest then
    return call('ZRANGE', q.base .. index, from, '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', MAX_PAGES + 1)
  end
  return call('ZRANGE', q.base .. index, from, '+inf', 'BYSCORE', 'LIMIT', '0', MAX_PAGES + 1)
end

-- collectPages returns the last number that it has covered, unless that is the end.
local function collectPages(found)
  local index, pages, seen = status == '' and 'pages' or 'pages:' .. status, {}, {}
  for _, name in ipairs({index, status == 'waiting' and (q.meta.due or NEVER) <= now and 'pages:pending' or nil}) do
    for _, page in ipairs(pagesIn(name)) do
      pages[#pages + 1], seen[page] = not seen[page] and tonumber(page) or nil, true
    end
  end
  table.sort(pages, inOrder)
  for i, page in ipairs(pages) do
    if i > MAX_PAGES or #found > limit then
      return pages[i - 1] * PAGE + (newest and 0 or PAGE - 1)
    end
    local ids = call('LRANGE', q.base .. 'page:' .. ('%d'):format(page), '0', '-1')
    if not collect(ids, found, page * PAGE)[status] and status ~= '' and #ids == PAGE then
      redis.pcall('ZREM', q.base .. index, page) -- it is noted again if need be; a server that cannot write goes without
    end
  end
end

local found, covered = {}, nil
if status == 'running' or prefix ~= '' then
  local ids = {}
  for _, id in ipairs(call('SMEMBERS', q.base .. 'running')) do
    ids[#ids + 1] = id:sub(1, #prefix) == prefix and id or nil
  end
  for first = 1, #ids, CHUNK do
    collect({unpack(ids, first, math.min(first + CHUNK - 1, #ids))}, found)
  end
else
  covered = collectPages(found)
end
table.sort(found, function(a, b) return inOrder(a[1], b[1]) end)

local page, bytes = {}, 0
for i, task in ipairs(found) do
  if prefix == '' and (i > limit or bytes > REPLY_BYTES) then
    return {now, found[i - 1][1], page}
  end
  page[i], bytes = {task[2], task[3], task[4]}, bytes + #task[3] + #task[4]
end
return {now, covered or -1, page}
