-- Every exchange starts with this: it settles, and sees to the history and the timers.
-- Another file follows, and claims.
--
-- ARGV: see signals.lua; the bounds of the history; the claim and its profiles; how many
-- times what settle reads follows; that; and then what the claim's own script reads.

local claim, refused, reply = readClaim(ARGV[3], ARGV[4]), {}, newReply()
local at = 6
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
  return {finish(), now, again, meta.paused and 1 or 0, claim.filling and 1 or 0, refused, contentsOf(own, reply), more}
end
