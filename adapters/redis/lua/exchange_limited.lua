-- The claim of a worker with limits, on a single server. ARGV goes on with what settleSlots
-- reads. It tells whether the whole queue is at its limit.

local freed = own.meta.opens and {}
if settleSlots(at, claim.lease, freed) then
  openNow(own, freed or {})
  if claim.max == 0 then
    wake(own) -- the worker's claim waits elsewhere
  end
end

local again, atLimit, held = NEVER, nil, 0
if claiming then
  local lanes, firsts = dueLanes(own, claim.digest)
  if lanes[1] then
    reopen(own, lanes, openings(lanes, gatesOf(own.name, firsts)))
  end
end
while claiming and #reply.ids < claim.max and reply.size < REPLY_KIB and not atLimit do
  local room = claim.max - #reply.ids
  local wanted = math.min(mostToRead(room) + held, CHUNK) -- the more were held back, the further it looks
  local ids, unfinished = candidates(own, claim, wanted)
  if unfinished or held >= CHUNK then
    again = now
  end
  if not ids[1] or held >= CHUNK then
    break
  end
  local states = call('HMGET', own.states, unpack(ids))
  local fit, verdicts, opens = fitting(reply, states), nil, nil
  verdicts, opens, atLimit = admit(ids, gatesOf(own.name, describe(own, {unpack(ids, 1, fit)}, states)), room, claim)
  take(own, ids, states, #verdicts, verdicts, function(run, first)
    local lane = verdicts[first]
    if lane == true then
      return handOut(own, run, states[first], claim, reply)
    end
    held = held + #run.ids
    hold(own, run, lane, opens[lane], claim.digest)
  end)
  if fit == #ids and #ids < wanted then
    break
  end
end
writeUsages()
return conclude(math.min(again, atLimit or NEVER, claiming and nextOpening(own, claim.digest) or NEVER), atLimit and 'limit')
