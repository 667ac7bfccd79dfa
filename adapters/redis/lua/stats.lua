-- Returns whether the queue is paused, how long the longest-waiting task has been due,
-- whether the outbox has entries, pairs of a status with a profile and a count, and how many
-- tasks are blocked, in groups, and under leases that have run out.

local MAX_RANKS, MAX_LANES = 2000, 1000 -- that the search for the oldest task looks at; and as many key lines

local q = openOwn()
local meta, counts, oldest = q.meta, call('HGETALL', q.base .. 'counts'), now

local function addCount(field, n)
  counts[#counts + 1], counts[#counts + 2] = field, tostring(n)
end

-- firstDue returns the due time of the first task among n entries of the list "line", if not all are gaps.
local function firstDue(from, n)
  for _, batch in ipairs(load(q, call('LRANGE', q.base .. 'line', from, from + n - 1))) do
    if batch.place == LISTED then
      return batch.due > 0 and batch.due or select(2, unpackFrom('>dd', bodiesOf(q, {batch.ids[1]})[1]))
    end
  end
end

if meta.line then
  addCount('waiting\n' .. meta.profile, meta.line)
  -- After a chunk of nothing but gaps, it takes all of them to be at the front.
  oldest = firstDue(0, meta.lineGaps and CHUNK or 1) or firstDue(meta.lineGaps, CHUNK) or now
end

for _, timer in ipairs((meta.due or NEVER) <= now and call('ZRANGE', q.base .. 'timers', '-inf', now, 'BYSCORE') or {}) do
  local key, profile = q.base .. 'delayed:' .. timer, timer:match('^pending\n(.*)')
  local due = profile and call('ZCOUNT', key, '-inf', now) or 0
  if due > 0 then
    addCount(timer, -due)
    addCount('waiting\n' .. profile, due)
    oldest = math.min(oldest, earliest(key))
  end
end

-- searchTickets hops from one rank of a sorted set to the next, since the first task of each is its oldest.
local function searchTickets(key, ranks)
  local from = '-'
  for _ = 1, ranks do
    local ticket = call('ZRANGE', key, from, '+', 'BYLEX', 'LIMIT', '0', '1')[1]
    if not ticket then
      break
    end
    oldest, from = math.min(oldest, (unpackFrom('>d', ticket, 5))), '(' .. ticket:sub(1, 4) .. '\255'
  end
end

searchTickets(q.base .. 'sorted', meta.sorted and MAX_RANKS or 0)
local lanes = meta.opens and call('ZRANGE', q.base .. 'lanes', '0', MAX_LANES - 1) or {}
for _, lane in ipairs(lanes) do
  searchTickets(q.base .. 'lane:' .. lane, math.floor(MAX_RANKS / #lanes))
end

-- searchKeyLine looks for a task among the first tickets of a part of a key line, of which some may be gaps.
local function searchKeyLine(tickets)
  local ids = {}
  for i, ticket in ipairs(tickets) do
    ids[i] = ticket:sub(21)
  end
  for _, batch in ipairs(ids[1] and load(q, ids) or ids) do
    if batch.place == KEYED then
      oldest = math.min(oldest, math.max(batch.due, (unpackFrom('>d', tickets[batch.first], 5))))
      return
    end
  end
end

local keyLines = meta.keyed and call('SRANDMEMBER', q.base .. 'keylines', MAX_LANES) or {}
for _, name in ipairs(keyLines) do
  local last = meta.tickets > meta.keyed and math.ceil(CHUNK / #keyLines) or 0
  searchKeyLine(call('LRANGE', q.base .. 'keyline:' .. name, '0', last))
  searchKeyLine(meta.keySorted and call('ZRANGE', q.base .. 'keysorted:' .. name, '0', last) or {})
end

local lapsed, leased = 0, (meta.expiry or NEVER) <= now and call('SMEMBERS', q.base .. 'running') or {}
for first = 1, #leased, CHUNK do
  for _, batch in ipairs(load(q, {unpack(leased, first, math.min(first + CHUNK - 1, #leased))})) do
    lapsed = lapsed + (batch.at <= now and statusOf(batch) == 'running' and #batch.ids or 0)
  end
end

return {meta.paused and 1 or 0, now - oldest, meta.outbox and 1 or 0, counts, meta.blocked or 0, meta.inGroup or 0, lapsed}
