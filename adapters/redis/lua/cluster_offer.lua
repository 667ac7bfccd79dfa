-- The claim of a worker with limits in a Cluster, where their counts are in another slot.
-- It leases candidates, and describes them and the first tasks of the lanes that are due.
-- cluster_admit.lua then decides on them, and cluster_accept.lua hands them out.
--
-- ARGV goes on with the rules.

-- A fair offer also has, for each task, the entry of its key line and whether it is misfiled.
local offer = {queue = own.name, lanes = {}, firsts = {}, ids = {}, tasks = {}}

-- lanesOfEach returns the two lanes of each task, or nothing if none of them has a key with this prefix.
local function lanesOfEach(tasks, prefix)
  if not own.meta.opens or own.meta.limits ~= claim.digest then
    return nil
  end
  rules = rules or cjson.decode(ARGV[at])
  local names, keys = {}, {}
  for i, g in ipairs(gatesOf(own.name, tasks)) do
    names[i] = {lanesOfGate(g)}
    keys[2 * i - 1], keys[2 * i] = own.base .. prefix .. names[i][1], own.base .. prefix .. names[i][2]
  end
  return call('EXISTS', unpack(keys)) > 0 and names or nil
end

-- lanesAhead returns, for each candidate that has an earlier task in one of its lanes, that
-- lane. Lanes open only after the decision, so such a candidate would take that task's room.
local function lanesAhead(ids, states, tasks)
  local names, ahead, firsts = lanesOfEach(tasks, 'lane:'), {}, {}
  for _, batch in ipairs(names and group(ids, states, #ids) or {}) do
    for n, candidate in ipairs(readTickets(ticketsOf(own, batch), {})) do
      for _, lane in ipairs(names[batch.first + n - 1]) do
        firsts[lane] = firsts[lane] or readTickets(call('ZRANGE', own.base .. 'lane:' .. lane, '0', '0'), {})
        if firsts[lane][1] and inLineOrder(firsts[lane][1], candidate) then
          ahead[batch.first + n - 1] = lane
        end
      end
    end
  end
  return ahead
end

-- linesAhead is lanesAhead for the tasks of a hand, whose key lines may have earlier ones in their lanes.
-- It has false for the others.
local function linesAhead(hand, tasks)
  local names, ahead, firsts = lanesOfEach(tasks, 'heldlines:'), {}, {}
  for i = 1, #tasks / 3 do
    ahead[i] = false
    for _, lane in ipairs(names and not isMisfiled(hand.lines[i], tasks[3 * i - 1], rules.jobs) and names[i] or {}) do
      firsts[lane] = firsts[lane] or firstHeldLines(own, lane, 1)
      if firsts[lane][1] and inTurnOrder(firsts[lane][1], hand.lines[i]) then
        ahead[i] = lane
      end
    end
  end
  return ahead
end

-- addToOffer takes a candidate's position, and returns its position in the offer.
local function addToOffer(ids, tasks, i)
  local n = #offer.ids + 1
  offer.ids[n], offer.tasks[3 * n - 2], offer.tasks[3 * n - 1], offer.tasks[3 * n] = ids[i], unpack(tasks, 3 * i - 2, 3 * i)
  return n
end

local function offerInOrder()
  local ids
  ids, offer.unfinished = candidates(own, claim, claim.max)
  if not ids[1] then
    return
  end
  local states = statesOf(own, ids)
  ids = {unpack(ids, 1, fitting(reply, states))}
  local tasks = describe(bodiesOf(own, ids), states)
  local ahead = lanesAhead(ids, states, tasks)
  take(own, ids, states, #ids, ahead, function(batch, first)
    if ahead[first] then
      batch.place, batch.lane, offer.unfinished = HELD, ahead[first], true
      return put(own, batch)
    end
    for i = first, first + #batch.ids - 1 do
      addToOffer(ids, tasks, i)
    end
    lease(own, batch, claim)
  end)
end

-- offerInTurns leaves the key lines where they are in the rotation, until it is known which are served.
local function offerInTurns()
  local hand = deal(own, claim, claim.max)
  offer.unfinished = hand.unfinished or claim.backlog
  if not hand.ids[1] then
    return
  end
  local states = statesOf(own, hand.ids)
  local tasks = describe(bodiesOf(own, {unpack(hand.ids, 1, fitting(reply, states))}), states)
  local ahead, offered = linesAhead(hand, tasks), {}
  offer.turns, offer.misfiled = {}, {}
  for i, lane in ipairs(ahead) do
    if lane then
      offer.unfinished = true
    else
      local n = addToOffer(hand.ids, tasks, i)
      offered[i], offer.turns[n] = true, hand.lines[i].entry
      offer.misfiled[n] = isMisfiled(hand.lines[i], tasks[3 * i - 1], rules.jobs)
    end
  end
  takeFromHand(own, hand, states, offered, function(batch)
    lease(own, batch, claim)
  end)
  holdLines(own, endTurns(own, hand.lines, ahead), {}, claim.digest)
end

if claiming then
  rules = (claim.fair or own.meta.keyLines) and cjson.decode(ARGV[at])
  local inTurns = rules and prepareTurns(own, claim, rules.jobs)
  if not claim.filling then
    offer.lanes, offer.firsts = dueLanes(own, claim.digest)
    if inTurns then
      offerInTurns()
    else
      offerInOrder()
    end
  end
end
offer.hasLanes = own.meta.opens ~= nil
return conclude(offer.unfinished and now or claiming and nextOpening(own, claim.digest) or NEVER, cmsgpack.pack(offer))
