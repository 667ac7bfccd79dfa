-- Counts tasks by their jobs, keys, groups and places; see adapters.CensusQuery.
--
-- ARGV: the kind of census; the most tasks to read; the most lanes to count; and for the kinds "all"
-- and "sample", which take many calls, a cursor that starts at zero: a page, or that of a scan.
-- Returns whether tasks were left out; the next cursor, or -1; and the buckets, packed: the job, the key,
-- the group, the place, how many tasks, and how long they have waited.

local kind, most, mostLanes, cursor = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]

local q = openOwn()
local meta, onlyDue = q.meta, kind == 'due' or kind == 'lanes'
local ids, weights, partial, nextCursor = {}, {}, kind == 'sample', -1

-- gather notes ids, or tickets whose ids start at a position. Each stands for so many tasks, or for one.
local function gather(entries, at, weight)
  for _, entry in ipairs(entries) do
    local id = at and entry:sub(at) or entry
    if not weights[id] and id ~= SELF then
      ids[#ids + 1], weights[id] = id, weight or 1
    end
  end
end

-- first runs a command that ends with a range, for as many entries as there is room for.
local function first(command, key)
  local room = most - #ids
  local entries = room > 0 and call(command, q.base .. key, '0', room - 1) or {}
  partial = partial or #entries >= room
  return entries
end

-- gatherHeld takes a lane or a part of a key line. A list's length counts its gaps too, so a
-- line that starts with one is left out.
local function gatherHeld(read, size, key, place)
  if kind ~= 'lanes' then
    return gather(first(read, key), 21)
  end
  local ticket = call(read, q.base .. key, '0', '0')[1]
  local state = ticket and call('HGET', q.states, ticket:sub(21))
  if state and placeOf(state) == place and not weights[ticket:sub(21)] then
    gather({ticket}, 21, call(size, q.base .. key))
  elseif ticket then
    partial = true
  end
end

local function gatherDue()
  gather(first('LRANGE', 'line'))
  gather(first('ZRANGE', 'sorted'), 21)
  for _, timer in ipairs(call('ZRANGE', q.base .. 'timers', '-inf', now, 'BYSCORE')) do
    local due = call('ZRANGE', q.base .. 'delayed:' .. timer, '-inf', now, 'BYSCORE', 'LIMIT', '0', math.max(most - #ids, 1))
    gather(due)
    partial = partial or #ids >= most
  end
  local n = kind == 'lanes' and mostLanes or most
  local lanes, lines = call('ZRANGE', q.base .. 'lanes', '0', n - 1), call('SRANDMEMBER', q.base .. 'keylines', n)
  partial = partial or #lanes == n or #lines == n
  for _, lane in ipairs(lanes) do
    gatherHeld('ZRANGE', 'ZCARD', 'lane:' .. lane, HELD)
  end
  for _, name in ipairs(lines) do
    gatherHeld('LRANGE', 'LLEN', 'keyline:' .. name, KEYED)
    if meta.keySorted then
      gatherHeld('ZRANGE', 'ZCARD', 'keysorted:' .. name, KEYED)
    end
  end
  if not onlyDue or (meta.expiry or NEVER) <= now then
    gather(call('SMEMBERS', q.base .. 'running'))
  end
end

-- gatherPages returns the first page that it has not read, if there is one. A task that was deleted and
-- pushed again is also in its old page, which does not count.
local function gatherPages(index, from)
  local n = math.ceil(most / PAGE) + 1
  local pages = call('ZRANGE', q.base .. index, from, '+inf', 'BYSCORE', 'LIMIT', '0', n + 1)
  for i = 1, math.min(n, #pages) do
    gather(call('LRANGE', q.base .. 'page:' .. pages[i], '0', '-1'))
  end
  return tonumber(pages[n + 1])
end

-- gatherSample relies on a hash's order having nothing to do with the tasks. Its first call adds those that run.
local function gatherSample()
  local scan, picked = call('HSCAN', q.states, cursor, 'COUNT', most), {}
  for i = 1, #scan[2], 2 do
    picked[#picked + 1] = placeOf(scan[2][i + 1]) ~= RUNNING and scan[2][i] or nil
  end
  gather(picked)
  gather(cursor == '0' and call('SMEMBERS', q.base .. 'running') or {})
  nextCursor = scan[1] == '0' and -1 or tonumber(scan[1])
end

if kind == 'all' then
  nextCursor = gatherPages('pages', cursor) or -1
elseif kind == 'sample' then
  gatherSample()
else
  gatherDue()
  if kind == 'first' and gatherPages('pages:pending', '-inf') then
    partial = true
  end
end

-- placeNow returns LISTED for all tasks that are ready, and nothing for those that are not counted.
local function placeNow(batch)
  local place = batch.place
  if place == DORMANT or place > RUNNING or batch.counters.failed > 0 then
    return nil
  elseif kind == 'sample' and place == RUNNING and batch.at <= now then
    return nil -- it was not picked at random
  elseif place == DELAYED and batch.due <= now or place == RUNNING and batch.at <= now or place >= LISTED and place <= KEYED then
    return LISTED
  end
  return not onlyDue and place or nil
end

local buckets, named = {}, {}
local function countTask(batch, place, id, body)
  local seq, pushed, keys, job, key = unpackFrom('>ddI4c0I4c0I4c0', body)
  if kind == 'all' and (seq < cursor * PAGE or nextCursor >= 0 and seq >= nextCursor * PAGE) then
    return
  end
  local group = keys ~= '' and select(2, unpackFrom(BODY_KEYS, keys)) or ''
  local name = pack('>I4c0I4c0I4c0B', #job, job, #key, key, #group, group, place)
  local bucket = named[name]
  if not bucket then
    bucket = {name, 0, 0}
    buckets[#buckets + 1], named[name] = bucket, bucket
  end
  bucket[2] = bucket[2] + weights[id]
  if place == LISTED then
    bucket[3] = math.max(bucket[3], now - (batch.due > 0 and batch.due or pushed))
  end
end

for from = 1, #ids, CHUNK do
  local part = {unpack(ids, from, math.min(from + CHUNK - 1, #ids))}
  local bodies
  for _, batch in ipairs(load(q, part)) do
    local place = placeNow(batch)
    for i = 1, place and #batch.ids or 0 do
      bodies = bodies or bodiesOf(q, part)
      countTask(batch, place, batch.ids[i], bodies[batch.first + i - 1])
    end
  end
end
for i, bucket in ipairs(buckets) do
  buckets[i] = pack('>c0dd', bucket[1], bucket[2], bucket[3])
end
return {partial and 1 or 0, nextCursor, table.concat(buckets)}
