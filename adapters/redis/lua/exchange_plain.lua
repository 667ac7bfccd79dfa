-- The claim of a worker without limits. If the queue has lanes, it claims nothing and says so.

if not claiming or own.meta.opens then
  return conclude(NEVER, claiming and 'lanes')
end
local ids, unfinished = candidates(own, claim, claim.max)
if ids[1] then
  local states = statesOf(own, ids)
  handOutFirst(own, ids, states, fitting(reply, states), claim, reply)
end
return conclude(unfinished and now or NEVER)
