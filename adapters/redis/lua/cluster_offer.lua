-- The claim of a worker with limits in a Cluster, where their counts are in another slot.
-- It leases candidates, and describes them and the first tasks of the lanes that are due.
-- cluster_admit.lua then decides on them, and cluster_accept.lua hands them out.

local lanes, firsts, ids, tasks, unfinished = {}, {}, {}, {}, false
if claiming then
  lanes, firsts = dueLanes(own, claim.digest)
  ids, unfinished = candidates(own, claim, claim.max)
end
if ids[1] then
  local states = call('HMGET', own.states, unpack(ids))
  ids = {unpack(ids, 1, fitting(reply, states))}
  tasks = describe(own, ids, states)
  take(own, ids, states, #ids, nil, function(run)
    lease(own, run, claim)
  end)
end
local again = unfinished and now or claiming and nextOpening(own, claim.digest) or NEVER
return conclude(again, cmsgpack.pack({queue = own.name, hasLanes = own.meta.opens ~= nil, lanes = lanes, firsts = firsts, ids = ids, tasks = tasks}))
