-- Decides on an offer of cluster_offer.lua, in the slot that has the counts of all limits.
--
-- ARGV: the offer; the token, the most tasks to start and the length of the lease; the rules;
-- and what settleSlots reads. Returns the decision, or nothing if the queue need not hear.

local offer = cmsgpack.unpack(ARGV[1])
local token, most, length = unpackFrom('>c8I4d', ARGV[2])

local claim = {token = token, lease = length}
rules = cjson.decode(ARGV[3])

local decision = {freed = offer.hasLanes and {}}
decision.ended = settleSlots(4, length, decision.freed)
decision.verdicts, decision.opens, decision.atLimit = admit(offer.ids, gatesOf(offer.queue, offer.tasks), most, claim)
decision.openings = openings(offer.lanes, gatesOf(offer.queue, offer.firsts))
writeSlots(claim)
writeUsages()
if offer.ids[1] or offer.lanes[1] or decision.ended then
  return cmsgpack.pack(decision)
end
