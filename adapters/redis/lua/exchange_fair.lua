-- The claim of a worker without limits, if it is fair or the queue has key lines. It tells whether any
-- are left. If the queue has lanes, it claims nothing and says so.

if not claiming or own.meta.opens then
  return conclude(NEVER, claiming and 'lanes')
end

local unfinished
if not prepareTurns(own, claim) then
  unfinished = claimInOrder(own, claim, reply)
elseif not claim.filling then
  local hand, starts = deal(own, claim, claim.max), {}
  if hand.ids[1] then
    local states = statesOf(own, hand.ids)
    for i = 1, fitting(reply, states) do
      starts[i] = true
    end
    takeFromHand(own, hand, states, starts, function(batch, first)
      handOut(own, batch, states[first], claim, reply)
    end)
    endTurns(own, hand.lines, starts)
  end
  unfinished = hand.unfinished
end
return conclude(unfinished and now or NEVER, own.meta.keyLines and 'turns')
