-- On a fair queue, waiting tasks move into key lines: one for each rank, profile and key, and for
-- each job that has a limit. The set "keylines" has their names, and turns.lua orders them.
--
-- A key line has tickets: in the list "keyline:NAME" those that came in order, and all others in the
-- sorted set "keysorted:NAME". A state does not name its key line, so a task that leaves one out of
-- turn leaves its ticket behind. There are such gaps if the queue has more tickets than KEYED tasks.

local NAME_PREFIX = '>I4I4c0I4c0' -- rank, profile, and the job or nothing; the key follows
local FILL_CHUNKS = 2 -- that one script moves; fillRounds of exchange.go counts on it
local MAX_GAPS = 2 * CHUNK -- that one deal skips

-- partsOfKeyLine returns the profile, the job and the key in a name.
local function partsOfKeyLine(name)
  local _, profile, job, at = unpackFrom(NAME_PREFIX, name)
  return profile, job, name:sub(at)
end

-- sortIntoLines adds the tickets of a lifted batch to some lines, which it keeps in order and by their
-- names. The batch's bodies start at its own position.
local function sortIntoLines(lines, batch, bodies, limitedJobs)
  local rank, due, before, inOrder = batch.rank, batch.due, batch.first - 1, batch.wasPlace == LISTED
  local lastJob, prefix, byKey
  for i, id in ipairs(batch.ids) do
    local seq, pushed, _, job, key = unpackFrom('>ddI4c0I4c0I4c0', bodies[before + i])
    if job ~= lastJob then
      local named = limitedJobs[job] and job or ''
      lastJob, prefix = job, pack(NAME_PREFIX, rank, #batch.profile, batch.profile, #named, named)
      lines[prefix] = lines[prefix] or {}
      byKey = lines[prefix]
    end
    local line = byKey[key]
    if not line then
      line = {name = prefix .. key, rank = rank, profile = batch.profile, listed = {}}
      byKey[key], lines[#lines + 1] = line, line
    end
    if not inOrder then
      line.sorted = line.sorted or {}
    end
    local tickets = inOrder and line.listed or line.sorted
    tickets[#tickets + 1] = pack(TICKET, rank, due > 0 and due or pushed, seq, id)
  end
end

-- writeKeyLines stores what sortIntoLines has gathered, and returns the lines that are new.
local function writeKeyLines(q, lines)
  local names, listed, sorted = {}, 0, 0
  for i, line in ipairs(lines) do
    names[i] = line.name
    if line.listed[1] then
      call('RPUSH', q.base .. 'keyline:' .. line.name, unpack(line.listed))
      listed = listed + #line.listed
    end
    if line.sorted then
      sorted = sorted + call('ZADD', q.base .. 'keysorted:' .. line.name, unpack(scored(line.sorted, '0')))
    end
  end
  add(q.meta, 'tickets', listed + sorted)
  add(q.meta, 'keySorted', sorted)

  local new = {}
  for i, known in ipairs(call('SMISMEMBER', q.base .. 'keylines', unpack(names))) do
    new[#new + 1] = known == 0 and lines[i] or nil
  end
  if new[1] then
    add(q.meta, 'keyLines', call('SADD', q.base .. 'keylines', unpack(names)))
  end
  return new
end

-- fillKeyLines moves the first waiting tasks of a claim's profiles into key lines. It returns the
-- lines that are new, and whether more tasks may be left.
local function fillKeyLines(q, claim, limitedJobs)
  local lines, more = {}, false
  for _ = 1, FILL_CHUNKS do
    local ids, unfinished = candidates(q, claim, CHUNK)
    more = unfinished or #ids == CHUNK
    if ids[1] then
      local bodies = bodiesOf(q, ids)
      take(q, ids, statesOf(q, ids), #ids, nil, function(batch)
        sortIntoLines(lines, batch, bodies, limitedJobs)
        batch.place = KEYED
        put(q, batch)
      end)
    end
    if #ids < CHUNK then
      break
    end
  end
  return lines[1] and writeKeyLines(q, lines) or lines, more
end

-- pushBack returns tickets to the front of a key line. It takes them in reverse order.
local function pushBack(q, name, reversed)
  if reversed[1] then
    call('LPUSH', q.base .. 'keyline:' .. name, unpack(reversed))
    add(q.meta, 'tickets', #reversed)
  end
end

-- keepFirst cuts some tickets of a key line down to n, and pushes the others back.
local function keepFirst(q, name, tickets, n)
  local reversed = {}
  for i = #tickets, n + 1, -1 do
    reversed[#reversed + 1], tickets[i] = tickets[i], nil
  end
  pushBack(q, name, reversed)
end

local function isEarlier(a, b)
  local dueA, seqA = unpackFrom('>dd', a, 5)
  local dueB, seqB = unpackFrom('>dd', b, 5)
  return dueA < dueB or dueA == dueB and seqA < seqB
end

-- popTickets removes the first n tickets of a key line, gaps included.
local function popTickets(q, name, n)
  local listed = call('LPOP', q.base .. 'keyline:' .. name, n == 1 and '1' or n) or {}
  add(q.meta, 'tickets', -#listed)
  local sorted = q.meta.keySorted and call('ZRANGE', q.base .. 'keysorted:' .. name, '0', n - 1)
  if not (sorted and sorted[1]) then
    return listed
  end
  local merged, l, s = {}, 0, 0
  while l + s < n and (listed[l + 1] or sorted[s + 1]) do
    if sorted[s + 1] and (not listed[l + 1] or isEarlier(sorted[s + 1], listed[l + 1])) then
      merged[l + s + 1], s = sorted[s + 1], s + 1
    else
      merged[l + s + 1], l = listed[l + 1], l + 1
    end
  end
  keepFirst(q, name, listed, l)
  if s > 0 then
    call('ZREM', q.base .. 'keysorted:' .. name, unpack(sorted, 1, s))
    add(q.meta, 'tickets', -s)
    add(q.meta, 'keySorted', -s)
  end
  return merged
end

-- addValid adds to found those of some tickets that still stand for a task of a key line, and
-- are not among those seen. A task that has left a line may have come back to it, or to another.
local function addValid(q, name, tickets, seen, found)
  local ids, profile, _, key = {}, partsOfKeyLine(name)
  for i, ticket in ipairs(tickets) do
    ids[i] = ticket:sub(21)
  end
  for _, batch in ipairs(load(q, ids)) do
    for i, body in ipairs(batch.place == KEYED and batch.profile == profile and bodiesOf(q, batch.ids) or {}) do
      local seq, pushed, _, _, taskKey = unpackFrom('>ddI4c0I4c0I4c0', body)
      local ticket = pack(TICKET, batch.rank, batch.due > 0 and batch.due or pushed, seq, batch.ids[i])
      if ticket == tickets[batch.first + i - 1] and taskKey == key and not seen[ticket] then
        found[#found + 1], seen[ticket] = ticket, true
      end
    end
  end
end

-- newGapCheck returns what draw needs to skip gaps during one deal, or nothing if there are none.
local function newGapCheck(q)
  return (q.meta.tickets or 0) > (q.meta.keyed or 0) and {seen = {}, skipped = 0} or nil
end

-- draw removes the tickets of the first n tasks from a key line. After very many gaps it gives
-- up, and also returns true.
local function draw(q, name, n, check)
  if not check then
    return popTickets(q, name, n)
  end
  local found, skipped = {}, 0
  while #found < n do
    if check.skipped >= MAX_GAPS then
      return found, true
    end
    local before, tickets = #found, popTickets(q, name, math.min(n - #found + skipped, CHUNK))
    if not tickets[1] then
      break
    end
    addValid(q, name, tickets, check.seen, found)
    local gaps = #tickets - (#found - before)
    skipped, check.skipped = skipped + gaps, check.skipped + gaps
  end
  for i = n + 1, #found do
    check.seen[found[i]] = nil
  end
  keepFirst(q, name, found, n)
  return found
end
