-- The short way of exchange.lua and exchange_plain.lua, for the usual exchange: plain tasks have succeeded, and
-- the next stand in the list "line". It spares Redis the definitions of all the files that follow. Where it
-- cannot serve, it writes nothing, and they go on.
--
-- The claim is marked as plain if every settle is a success without a result or children.

-- isQuiet tells whether a claim has nothing to do but take from the list "line".
local function isQuiet(meta)
  local diverted = meta.paused or meta.sorted or meta.lineGaps or meta.opens or meta.keyLines or meta.outbox
  return meta.line and not diverted and (meta.due or NEVER) > now and (meta.expiry or NEVER) > now
end

-- isPlain tells whether a batch that succeeds goes to the history, and nothing else follows from that.
local function isPlain(batch)
  return batch.links == '' and batch.counters == NO_COUNTERS and batch.key + batch.group + batch.member + batch.awaited == 0
end

-- readSuccesses returns the settled tasks as they will be in the history, and counts them in the
-- queue's record. It returns nothing unless all are plain, and still leased.
local function readSuccesses(q)
  local meta, batches, at = q.meta, {}, 6
  for _ = 1, tonumber(ARGV[5]) do
    local _, n, token, tally = unpackFrom(SETTLES, ARGV[at])
    local ids, found = {unpack(ARGV, at + 1, at + n)}, 0
    local states = statesOf(q, ids)
    for _, batch in ipairs(group(ids, states, n, states)) do
      if not (isLeased(batch, token) and isPlain(batch) and batch.profile == meta.profile) then
        return
      end
      batch.place, batch.at, batch.progress, batch.result, batch.tally = HISTORY, now, 1, '', tally
      batches[#batches + 1], found = batch, found + #batch.ids
      add(meta, 'bytes', #batch.ids * batch.size * 1024)
    end
    if found < n then
      return
    end
    add(meta, 'history', n)
    meta.historyAt, at = meta.historyAt or now, at + n + 1
  end
  return batches
end

local function exchangeShort()
  local q = openOwn()
  local meta = q.meta
  local successes = isQuiet(meta) and (not claim.profiles or claim.profiles[meta.profile]) and readSuccesses(q)
  local cutoff, awaitedCutoff = excessOf(meta, ARGV[2])
  if not successes or cutoff or awaitedCutoff then
    return
  end

  local ids = call('LRANGE', q.base .. 'line', '0', claim.max - 1)
  local states = statesOf(q, ids)
  local started, finished = fitting(reply, states), 0
  handOutListed(q, ids, states, started, claim, reply)
  call('LTRIM', q.base .. 'line', started, '-1')
  for _, batch in ipairs(successes) do
    local page = ('%d'):format(batch.page)
    call('ZADD', q.base .. 'pages:finished', page, page)
    write('SREM', q.base .. 'running', batch.ids)
    write('RPUSH', q.base .. 'history', batch.ids)
    setState(q, batch.ids, encode(batch))
    finished = finished + #batch.ids
  end
  if finished > 0 then
    call('HINCRBY', q.base .. 'counts', 'finished\n' .. meta.profile, finished)
  end
  if started ~= finished then
    call('HINCRBY', q.base .. 'counts', 'running\n' .. meta.profile, started - finished)
  end
  write('HSET', q.states, {SELF}, cmsgpack.pack(meta))
  flushAll()
  return answer(q, claim, reply, now, false, false)
end

local shortAnswer = claim.plain and exchangeShort()
if shortAnswer then
  return shortAnswer
end
