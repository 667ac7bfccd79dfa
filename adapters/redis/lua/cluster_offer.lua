-- The claim of a worker with limits in a Cluster, where their counts are in another slot.
-- It leases candidates, and describes them and the first tasks of the lanes that are due.
-- cluster_admit.lua then decides on them, and cluster_accept.lua hands them out.
--
-- ARGV goes on with the rules.

-- lanesAhead returns, for each candidate that has an earlier task in one of its lanes, that
-- lane. Lanes open only after the decision, so such a candidate would take that task's room.
local function lanesAhead(ids, states, tasks)
  rules = cjson.decode(ARGV[at])
  local names, keys, ahead, firsts = {}, {}, {}, {}
  for i, g in ipairs(gatesOf(own.name, tasks)) do
    names[i] = {lanesOfGate(g)}
    keys[2 * i - 1], keys[2 * i] = own.base .. 'lane:' .. names[i][1], own.base .. 'lane:' .. names[i][2]
  end
  if call('EXISTS', unpack(keys)) == 0 then
    return ahead
  end
  for _, batch in ipairs(group(ids, states, #ids)) do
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

local offer, ids = {queue = own.name, lanes = {}, firsts = {}, ids = {}, tasks = {}}, {}
if claiming then
  offer.lanes, offer.firsts = dueLanes(own, claim.digest)
  ids, offer.unfinished = candidates(own, claim, claim.max)
end
if ids[1] then
  local states = statesOf(own, ids)
  ids = {unpack(ids, 1, fitting(reply, states))}
  local tasks = describe(bodiesOf(own, ids), states)
  local ahead = own.meta.opens and own.meta.limits == claim.digest and lanesAhead(ids, states, tasks) or {}
  take(own, ids, states, #ids, ahead, function(batch, first)
    if ahead[first] then
      batch.place, batch.lane, offer.unfinished = HELD, ahead[first], true
      return put(own, batch)
    end
    for i = first, first + #batch.ids - 1 do
      local n = #offer.ids + 1
      offer.ids[n], offer.tasks[3 * n - 2], offer.tasks[3 * n - 1], offer.tasks[3 * n] = ids[i], unpack(tasks, 3 * i - 2, 3 * i)
    end
    lease(own, batch, claim)
  end)
end
offer.hasLanes = own.meta.opens ~= nil
return conclude(offer.unfinished and now or claiming and nextOpening(own, claim.digest) or NEVER, cmsgpack.pack(offer))
