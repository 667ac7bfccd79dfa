-- Every exchange but the short one goes on with this: it settles, and sees to the history and the timers.
-- Another file follows, and claims.

local refused, at = {}, 6
for _ = 1, tonumber(ARGV[5]) do
  at = settle(own, at, claim.lease, refused)
end
propagate()
trim(own, ARGV[2])
if claim.max > 0 then
  recover(own)
  promote(own)
  propagate() -- a task without a job has run once it is due
end
local claiming = claim.max > 0 and not own.meta.paused

-- conclude builds the reply. again is the earliest time, timers aside, at which another claim
-- may find tasks; more is passed on to Go as it is.
local function conclude(again, more)
  local meta = own.meta
  meta.idle = meta.idle or claim.waits and not reply.ids[1] or nil
  again = math.min(claim.backlog and now or again, meta.due or NEVER, meta.expiry or NEVER, claiming and meta.resumes or NEVER)
  return answer(own, claim, reply, again, finish(), refused[1] and refused or false, more)
end
