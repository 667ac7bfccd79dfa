-- Moving tasks between places. Every change of a batch is a lift, then the change, then a
-- put, which see to the indexes, the counts, the unique keys and the signals.
--
-- Waiting tasks that come in order, and share a rank and a profile, stand in the list
-- "line". All others have a ticket, whose bytes sort as the tasks are claimed, in the
-- sorted sets "sorted" and "sorted:PROFILE". A task that leaves a list other than by its
-- front leaves a gap, which is skipped later.

local TICKET = '>I4ddc0' -- rank, due time, number, id
local LISTS = {[LISTED] = 'line', [HISTORY] = 'history', [AWAITED] = 'awaited'}

-- The events, as in adapters.Event.
local ON_RAN, ON_FINISHED, ON_FAILED, ON_REOPENED, ON_ABANDONED, ON_DELETED, ON_RETIRED = 1, 2, 3, 4, 5, 6, 7
local ON_STUCK, ON_UNSTUCK, ON_DROPPED = 8, 9, 10

local HAS_KEY, HOLDS_KEY = 1, 2 -- a unique key without a period
local FIRST, BEHIND, OUTSIDE = 1, 2, 3 -- where a task with a group key stands in that group
local REPLACEABLE, STARTED, SUPERSEDED = 1, 2, 3 -- a debounced task, until it has run; only a buried one is superseded

local joinGroups, leaveGroups, buryDebounced, forgetDebounce -- see groups.lua

-- announcements has the batches that something has happened to, for signals.lua.
local announcements = {}

local function ticketsOf(q, batch)
  local tickets = bodiesOf(q, batch.ids)
  for i, body in ipairs(tickets) do
    local seq, pushed = unpackFrom('>dd', body)
    tickets[i] = pack(TICKET, batch.rank, batch.due > 0 and batch.due or pushed, seq, batch.ids[i])
  end
  return tickets
end

-- scored returns the arguments that add items to a sorted set, all with one score.
local function scored(items, score)
  local list = {}
  for i = 1, #items do
    list[2 * i - 1], list[2 * i] = score, items[i]
  end
  return list
end

local function weight(batch)
  return batch.size * 1024 + batch.counters.bytes
end

local function timerOf(batch)
  return statusOf(batch) .. '\n' .. batch.profile
end

-- count notes tasks that come or go. Those in the list "line" are counted by its length.
local function count(q, batch, n)
  local status, list = statusOf(batch), LISTS[batch.place]
  if list then
    add(q.meta, list, n)
  end
  if batch.place == HISTORY then
    add(q.meta, 'bytes', n * weight(batch))
  elseif batch.place == SORTED then
    add(q.meta, 'sorted', n)
  elseif batch.place == KEYED then
    add(q.meta, 'keyed', n)
  elseif status == 'pending' and batch.place ~= DELAYED then
    add(q.meta, batch.place == BLOCKED and 'blocked' or 'inGroup', n)
  end
  if status and batch.place ~= LISTED then
    local field = status .. '\n' .. batch.profile
    q.counts[field] = (q.counts[field] or 0) + n
  end
end

-- dropList removes a list that has nothing but gaps.
local function dropList(q, list)
  flush(q.base .. list)
  call('UNLINK', q.base .. list)
  q.meta[list .. 'Gaps'] = nil
end

-- lift takes a run out of its place. The caller cuts it from the front of a list itself.
local function lift(q, batch, fromFront)
  local place, ids, list = batch.place, batch.ids, LISTS[batch.place]
  batch.wasPlace, batch.wasFailed, batch.wasStuck = place, hasFailed(batch), isStuck(batch)
  count(q, batch, -#ids)
  if list and not fromFront then
    add(q.meta, list .. 'Gaps', #ids)
    if not q.meta[list] then
      dropList(q, list)
    end
  elseif place == RUNNING then
    write('SREM', q.running, ids)
    batch.debounce = batch.debounce == 0 and 0 or STARTED
  elseif place == SORTED then
    local tickets = ticketsOf(q, batch)
    call('ZREM', q.base .. 'sorted', unpack(tickets))
    call('ZREM', q.base .. 'sorted:' .. batch.profile, unpack(tickets))
  elseif place == HELD then
    call('ZREM', q.base .. 'lane:' .. batch.lane, unpack(ticketsOf(q, batch)))
    batch.lane = ''
  elseif place == DELAYED then
    call('ZREM', q.base .. 'delayed:' .. timerOf(batch), unpack(ids))
  end
end

-- succeed records that the job of a lifted batch has run.
local function succeed(batch, result)
  batch.place, batch.progress, batch.result = RAN, 1, result
  batch.size = batch.size + math.floor(#result / 1024 + 0.5)
end

-- enqueue has a batch wait for whatever it has to: other tasks, its group, its due time, or a worker.
-- Only tasks that have just fallen due may join the end of the list.
local function enqueue(q, batch, justDue)
  local meta = q.meta
  if batch.group == FIRST and (meta.groupsPausedUntil or 0) > now then -- see keepGroupsPaused
    q.firsts = q.firsts or {}
    for _, id in ipairs(batch.ids) do
      q.firsts[#q.firsts + 1] = id
    end
  end
  if batch.waits > 0 then
    batch.place = BLOCKED
  elseif batch.group > FIRST then
    batch.place, batch.justDue = IN_GROUP, justDue -- if it is outside, it joins when it is stored
  elseif batch.due > now then
    batch.place = DELAYED
  elseif batch.noJob == 1 then
    succeed(batch, '')
  elseif justDue and batch.counters.failed == 0 and (not meta.line or meta.rank == batch.rank and meta.profile == batch.profile) then
    batch.place, meta.rank, meta.profile = LISTED, batch.rank, batch.profile
  else
    batch.place = SORTED
  end
end

-- release starts the delay of tasks that wait for no other.
local function release(batch)
  batch.due, batch.delay = math.max(batch.due, now + batch.delay), 0
end

-- classify puts tasks that have run in the place that their counters call for.
local function classify(batch)
  local c = batch.counters
  if c.open > 0 or c.failed > 0 then
    batch.place = RAN
  elseif batch.member == 1 or c.holds > 0 then
    batch.place = KEPT
  else
    batch.place = batch.awaited == 1 and AWAITED or HISTORY
  end
end

-- notePages has the listing of a status look at the pages of a batch.
local function notePages(q, batch, status)
  local stored, name = batch.stored, ('%d'):format(batch.page)
  local args, n = {name, name}, 2
  for i = 2, stored and #batch.ids or 0 do
    if stored[i] ~= stored[i - 1] then
      name = ('%d'):format((unpackFrom('>I4', stored[i])))
      args[n + 1], args[n + 2], n = name, name, n + 2
    end
  end
  call('ZADD', q.base .. 'pages:' .. status, unpack(args))
  q.noted[status] = batch.page
end

local function enter(q, batch)
  local place, ids, meta, list = batch.place, batch.ids, q.meta, LISTS[batch.place]
  if list then
    write('RPUSH', q.base .. list, ids)
    if place ~= LISTED then
      meta[list .. 'At'] = meta[list .. 'At'] or batch.at
    end
  elseif place == RUNNING then
    write('SADD', q.running, ids)
    meta.expiry = math.min(meta.expiry or NEVER, batch.at)
  elseif place == SORTED then
    local tickets = scored(ticketsOf(q, batch), '0')
    call('ZADD', q.base .. 'sorted', unpack(tickets))
    call('ZADD', q.base .. 'sorted:' .. batch.profile, unpack(tickets))
  elseif place == HELD then
    call('ZADD', q.base .. 'lane:' .. batch.lane, unpack(scored(ticketsOf(q, batch), '0')))
  elseif place == DELAYED then
    local due = ('%.0f'):format(batch.due)
    call('ZADD', q.base .. 'delayed:' .. timerOf(batch), unpack(scored(ids, due)))
    call('ZADD', q.base .. 'timers', 'LT', due, timerOf(batch))
  end
  if place == DELAYED and batch.due < (meta.due or NEVER) then
    meta.due = batch.due
    wake(q)
  elseif (place == LISTED or place == SORTED) and not batch.quiet then
    wake(q)
  end

  local status = statusOf(batch)
  if status and status ~= 'running' and place ~= KEYED and (batch.stored or q.noted[status] ~= batch.page) then
    notePages(q, batch, status)
  end
  count(q, batch, #ids)
end

local function save(q, batch)
  setState(q, batch.ids, encode(batch), batch.stored)
end

local function keysOf(q, batch)
  local keys, prefix = bodiesOf(q, batch.ids), q.base .. 'unique:'
  for i, body in ipairs(keys) do
    keys[i] = prefix .. unpackFrom(BODY_KEYS, body, BODY_KEYS_AT)
  end
  return keys
end

local function freeKeys(q, batch)
  if batch.key == HOLDS_KEY then
    call('DEL', unpack(keysOf(q, batch)))
    batch.key = HAS_KEY
  end
end

-- put stores a batch that was lifted, in the place that it now names.
local function put(q, batch)
  if batch.place == IN_GROUP and batch.group == OUTSIDE then
    return joinGroups(q, batch, put)
  elseif batch.place == BURIED and batch.debounce ~= 0 and batch.group ~= OUTSIDE then
    return buryDebounced(q, batch, put)
  elseif batch.place >= BURIED and batch.group ~= 0 then
    leaveGroups(q, batch, batch.leaseEnd)
    if batch.place >= RAN then
      forgetDebounce(q, batch)
    end
  end
  local was, wasFailed = batch.wasPlace, batch.wasFailed
  if batch.place >= RAN then
    classify(batch)
  end
  local place, failed = batch.place, hasFailed(batch)
  local ended, hadEnded = failed or place >= KEPT, wasFailed or was >= KEPT
  if place >= RAN and (was < RAN or ended ~= hadEnded) then
    batch.at = now
  end
  if ended then
    freeKeys(q, batch)
  elseif hadEnded and batch.key == HAS_KEY and call('SET', keysOf(q, batch)[1], batch.ids[1], 'NX') then
    batch.key = HOLDS_KEY -- tasks reopen one at a time
  end
  enter(q, batch)
  save(q, batch)
  if batch.links == '' and not batch.stored then
    return
  end
  local stuck, wasStuck = isStuck(batch), batch.wasStuck
  if place >= RAN and place ~= was or failed ~= wasFailed or stuck ~= wasStuck then
    announcements[#announcements + 1] = {q = q, batch = batch, events = {
      [ON_RAN] = place >= RAN and was < RAN,
      [ON_FINISHED] = place >= KEPT and was < KEPT,
      [ON_FAILED] = failed and not wasFailed,
      [ON_REOPENED] = wasFailed and not failed,
      [ON_RETIRED] = place >= AWAITED and was < AWAITED,
      [ON_STUCK] = stuck and not wasStuck,
      [ON_UNSTUCK] = wasStuck and not stuck,
    }}
  end
end

-- erase deletes a batch that was lifted. A page goes when all of its tasks have.
local function erase(q, batch)
  local ids = batch.ids
  if batch.group ~= 0 then
    leaveGroups(q, batch, batch.wasPlace == RUNNING and batch.at)
    forgetDebounce(q, batch)
  end
  freeKeys(q, batch)
  write('HDEL', q.states, ids)
  call('HDEL', q.base .. 'bodies', unpack(ids))
  if batch.size > 1 then
    call('HDEL', q.base .. 'payloads', unpack(ids))
  end
  if batch.error ~= '' then
    call('HDEL', q.base .. 'failures', unpack(ids))
  end
  local erased, stored, page = q.erased, batch.stored, batch.page
  if stored then
    for i = 1, #ids do
      page = stored[i] == stored[i - 1] and page or unpackFrom('>I4', stored[i])
      erased[page] = (erased[page] or 0) + 1
    end
  else
    erased[page] = (erased[page] or 0) + #ids
  end
  if batch.links ~= '' or stored then
    announcements[#announcements + 1] = {q = q, batch = batch, events = {
      [ON_ABANDONED] = not batch.wasFailed and batch.wasPlace < KEPT,
      [ON_DELETED] = true,
      [ON_RETIRED] = batch.wasPlace < AWAITED,
      [ON_DROPPED] = not batch.wasStuck and batch.wasPlace < KEPT,
    }}
  end
end

-- front returns up to n ids from the front of a list, once it has removed the gaps among
-- them. After very many gaps it gives up, and also returns true.
local function front(q, place, n)
  local list = LISTS[place]
  local key, gaps = q.base .. list, list .. 'Gaps'
  if not q.meta[list] then
    return {}
  end
  flush(key)
  if not q.meta[gaps] then
    return call('LRANGE', key, '0', n - 1)
  end
  local ids, seen = {}, {}
  for round = 1, 10 do
    local entries = call('LPOP', key, math.min(n - #ids + (round - 1) * 200, CHUNK))
    if not entries then
      break
    end
    for i, state in ipairs(statesOf(q, entries)) do
      local id = entries[i]
      if state and placeOf(state) == place and not seen[id] then
        ids[#ids + 1], seen[id] = id, true
      else
        add(q.meta, gaps, -1)
      end
    end
    if #ids >= n then
      break
    end
  end
  local reversed = {}
  for i = #ids, 1, -1 do
    reversed[#reversed + 1] = ids[i]
  end
  if reversed[1] then
    call('LPUSH', key, unpack(reversed))
  end
  return {unpack(ids, 1, math.min(n, #ids))}, #ids < math.min(n, q.meta[list])
end

-- cutFront removes the first n entries of a list, which front has returned.
local function cutFront(q, place, n)
  local list = LISTS[place]
  if not q.meta[list] then
    dropList(q, list)
  elseif n > 0 then
    flush(q.base .. list)
    call('LTRIM', q.base .. list, n, '-1')
  end
end
