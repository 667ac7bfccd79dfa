-- The claim of a worker without limits. If the queue has lanes or key lines, it claims nothing and says so.

if not claiming or own.meta.opens then
  return conclude(NEVER, claiming and 'lanes')
elseif own.meta.keyLines then
  return conclude(now, 'turns')
end
return conclude(claimInOrder(own, claim, reply) and now or NEVER)
