-- Moving tasks between places. Every change of a run is a lift, then the change, then a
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

-- announcements has the runs that something has happened to, for signals.lua.
local announcements = {}

local function ticketsOf(q, run)
  local tickets = bodiesOf(q, run.ids)
  for i, body in ipairs(tickets) do
    local seq, pushed = unpackFrom('>dd', body)
    tickets[i] = pack(TICKET, run.rank, run.due > 0 and run.due or pushed, seq, run.ids[i])
  end
  return tickets
end

-- pairsOf returns the items with a value after each, or before.
local function pairsOf(items, value, before)
  local list = {}
  for i = 1, #items do
    list[2 * i - 1] = before and value or items[i]
    list[2 * i] = before and items[i] or value
  end
  return list
end

local function add(meta, field, change)
  local sum = (meta[field] or 0) + change
  meta[field] = sum > 0 and sum or nil
end

local function weight(run)
  return run.size * 1024 + run.counters.bytes
end

local function timerOf(run)
  return statusOf(run) .. '\n' .. run.profile
end

-- count notes tasks that come or go. Those in the list "line" are counted by its length.
local function count(q, run, n)
  local status, list = statusOf(run), LISTS[run.place]
  if list then
    add(q.meta, list, n)
  end
  if run.place == HISTORY then
    add(q.meta, 'bytes', n * weight(run))
  elseif run.place == SORTED then
    add(q.meta, 'sorted', n)
  end
  if status and run.place ~= LISTED then
    local field = status .. '\n' .. run.profile
    q.counts[field] = (q.counts[field] or 0) + n
  end
end

-- lift takes a run out of its place. The caller cuts it from the front of a list itself.
local function lift(q, run, fromFront)
  local place, ids, list = run.place, run.ids, LISTS[run.place]
  run.wasPlace, run.wasFailed = place, hasFailed(run)
  count(q, run, -#ids)
  if list and not fromFront then
    add(q.meta, list .. 'Gaps', #ids)
    if not q.meta[list] then
      call('UNLINK', q.base .. list)
      q.meta[list .. 'Gaps'] = nil
    end
  elseif place == RUNNING then
    call('SREM', q.base .. 'running', unpack(ids))
  elseif place == SORTED then
    local own = ticketsOf(q, run)
    call('ZREM', q.base .. 'sorted', unpack(own))
    call('ZREM', q.base .. 'sorted:' .. run.profile, unpack(own))
  elseif place == HELD then
    call('ZREM', q.base .. 'lane:' .. run.lane, unpack(ticketsOf(q, run)))
    run.lane = ''
  elseif place == DELAYED then
    call('ZREM', q.base .. 'delayed:' .. timerOf(run), unpack(ids))
  end
end

-- enqueue has a run wait for whatever it has to: other tasks, its due time, or a worker.
-- Only tasks that have just fallen due may join the end of the list.
local function enqueue(q, run, justDue)
  local meta = q.meta
  if run.waits > 0 then
    run.place = BLOCKED
  elseif run.due > now then
    run.place = DELAYED
  elseif justDue and run.counters.failed == 0 and (not meta.line or meta.rank == run.rank and meta.profile == run.profile) then
    run.place, meta.rank, meta.profile = LISTED, run.rank, run.profile
  else
    run.place = SORTED
  end
end

-- release starts the delay of tasks that wait for no other.
local function release(run)
  run.due, run.delay = math.max(run.due, now + run.delay), 0
end

-- classify puts tasks that have run in the place that their counters call for.
local function classify(run)
  local c = run.counters
  if c.open > 0 or c.failed > 0 then
    run.place = RAN
  elseif run.member == 1 or c.holds > 0 then
    run.place = KEPT
  else
    run.place = run.awaited == 1 and AWAITED or HISTORY
  end
end

local function enter(q, run)
  local place, ids, meta, list = run.place, run.ids, q.meta, LISTS[run.place]
  if list then
    call('RPUSH', q.base .. list, unpack(ids))
    if place ~= LISTED then
      meta[list .. 'At'] = meta[list .. 'At'] or run.at
    end
  elseif place == RUNNING then
    call('SADD', q.base .. 'running', unpack(ids))
    meta.expiry = math.min(meta.expiry or NEVER, run.at)
  elseif place == SORTED then
    local own = pairsOf(ticketsOf(q, run), '0', true)
    call('ZADD', q.base .. 'sorted', unpack(own))
    call('ZADD', q.base .. 'sorted:' .. run.profile, unpack(own))
  elseif place == HELD then
    call('ZADD', q.base .. 'lane:' .. run.lane, unpack(pairsOf(ticketsOf(q, run), '0', true)))
  elseif place == DELAYED then
    local due = ('%.0f'):format(run.due)
    call('ZADD', q.base .. 'delayed:' .. timerOf(run), unpack(pairsOf(ids, due, true)))
    call('ZADD', q.base .. 'timers', 'LT', due, timerOf(run))
  end
  if place == DELAYED and run.due < (meta.due or NEVER) then
    meta.due = run.due
    wake(q)
  elseif (place == LISTED or place == SORTED) and not run.quiet then
    wake(q)
  end

  local status = statusOf(run)
  if status and status ~= 'running' and q.noted[status] ~= run.page then
    local page = ('%d'):format(run.page)
    call('ZADD', q.base .. 'pages:' .. status, page, page)
    q.noted[status] = run.page
  end
  count(q, run, #ids)
end

local function save(q, run)
  call('HSET', q.states, unpack(pairsOf(run.ids, encode(run))))
end

local function keysOf(q, run)
  local keys, prefix = bodiesOf(q, run.ids), q.base .. 'unique:'
  for i, body in ipairs(keys) do
    local _, _, _, _, key = unpackFrom(BODY, body)
    keys[i] = prefix .. key
  end
  return keys
end

local function freeKeys(q, run)
  if run.key == HOLDS_KEY then
    call('DEL', unpack(keysOf(q, run)))
    run.key = HAS_KEY
  end
end

-- put stores a run that was lifted, in the place that it now names.
local function put(q, run)
  local was, wasFailed = run.wasPlace, run.wasFailed
  if run.place >= RAN then
    classify(run)
  end
  local place, failed = run.place, hasFailed(run)
  local ended, hadEnded = failed or place >= KEPT, wasFailed or was >= KEPT
  if place >= RAN and (was < RAN or ended ~= hadEnded) then
    run.at = now
  end
  if ended then
    freeKeys(q, run)
  elseif hadEnded and run.key == HAS_KEY and call('SET', keysOf(q, run)[1], run.ids[1], 'NX') then
    run.key = HOLDS_KEY -- tasks reopen one at a time
  end
  enter(q, run)
  save(q, run)
  if run.links ~= '' and (place >= RAN and place ~= was or failed ~= wasFailed) then
    announcements[#announcements + 1] = {q = q, run = run, events = {
      [ON_RAN] = place >= RAN and was < RAN,
      [ON_FINISHED] = place >= KEPT and was < KEPT,
      [ON_FAILED] = failed and not wasFailed,
      [ON_REOPENED] = wasFailed and not failed,
      [ON_RETIRED] = place >= AWAITED and was < AWAITED,
    }}
  end
end

-- erase deletes a run that was lifted. A page goes when all of its tasks have.
local function erase(q, run)
  local ids, page = run.ids, ('%d'):format(run.page)
  freeKeys(q, run)
  call('HDEL', q.states, unpack(ids))
  call('HDEL', q.base .. 'bodies', unpack(ids))
  if run.size > 1 then
    call('HDEL', q.base .. 'payloads', unpack(ids))
  end
  if run.error ~= '' then
    call('HDEL', q.base .. 'failures', unpack(ids))
  end
  q.erased[page] = (q.erased[page] or 0) + #ids
  if run.links ~= '' then
    announcements[#announcements + 1] = {q = q, run = run, events = {
      [ON_ABANDONED] = not run.wasFailed and run.place < KEPT, [ON_DELETED] = true, [ON_RETIRED] = run.place < AWAITED,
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
  if not q.meta[gaps] then
    return call('LRANGE', key, '0', n - 1)
  end
  local ids, seen = {}, {}
  for round = 1, 10 do
    local entries = call('LPOP', key, math.min(n - #ids + (round - 1) * 200, CHUNK))
    if not entries then
      break
    end
    for i, state in ipairs(call('HMGET', q.states, unpack(entries))) do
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
    call('UNLINK', q.base .. list)
    q.meta[list .. 'Gaps'] = nil
  elseif n > 0 then
    call('LTRIM', q.base .. list, n, '-1')
  end
end
