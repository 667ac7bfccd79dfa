-- The claim of a worker with limits, on a single server. ARGV goes on with the rules and what
-- settleSlots reads. It tells whether the whole queue is at its limit.

-- carryOut hands out candidates or holds them back, as admit has decided. It returns how many it holds back.
local function carryOut(ids, states, bodies, verdicts, opens)
  if not next(opens) and not reply.ids[1] then -- all start, as is usual
    reply.bodies = {unpack(bodies, 1, #verdicts)}
    handOutFirst(own, ids, states, #verdicts, claim, reply)
    return 0
  end
  local held = 0
  take(own, ids, states, #verdicts, verdicts, function(batch, first)
    local verdict = verdicts[first]
    if verdict ~= true then
      held = held + #batch.ids
      return hold(own, batch, verdict, opens[verdict], claim.digest)
    end
    reply.bodies = nil
    handOut(own, batch, states[first], claim, reply)
  end)
  return held
end

-- carryOutTurns is carryOut for a hand. It holds back key lines, and returns how many tasks were refused.
local function carryOutTurns(hand, states, tasks, verdicts, opens)
  local labels, refusals = {}, 0
  for i, verdict in ipairs(verdicts) do
    if verdict == true then
      labels[i] = 'starts'
    elseif isMisfiled(hand.lines[i], tasks[3 * i - 1], rules.jobs) then
      labels[i], verdicts[i], claim.backlog = 'moves', false, true
    end
    refusals = refusals + (verdict == true and 0 or 1)
  end
  takeFromHand(own, hand, states, labels, function(batch, first)
    if labels[first] == 'starts' then
      return handOut(own, batch, states[first], claim, reply)
    end
    batch.place = SORTED
    put(own, batch)
  end)
  holdLines(own, endTurns(own, hand.lines, verdicts), opens, claim.digest)
  return refusals
end

-- claimUnderLimits returns when another claim may find more, and whether it stopped at that limit.
local function claimUnderLimits()
  local lanes, firsts = dueLanes(own, claim.digest)
  if lanes[1] then
    reopen(own, lanes, openings(lanes, gatesOf(own.name, firsts)), claim)
  end
  local inTurns = prepareTurns(own, claim, rules.jobs)

  local again, held = NEVER, 0
  while #reply.ids < claim.max and reply.size < REPLY_KIB and not claim.filling do
    if held >= CHUNK then
      return now
    end
    local missing = claim.max - #reply.ids
    local wanted = math.min(mostToRead(missing) + held, CHUNK) -- the more were held back, the further it looks
    local hand = inTurns and deal(own, claim, wanted)
    local ids, unfinished
    if hand then
      ids, unfinished = hand.ids, hand.unfinished and not hand.sparing
    else
      ids, unfinished = candidates(own, claim, wanted)
    end
    again = unfinished and now or again
    if not ids[1] then
      break
    end
    local states = statesOf(own, ids)
    local fit = fitting(reply, states)
    local bodies = bodiesOf(own, {unpack(ids, 1, fit)})
    local tasks = describe(bodies, states)
    local verdicts, opens, atLimit = admit(ids, gatesOf(own.name, tasks), missing, claim)
    if hand then
      held = held + carryOutTurns(hand, states, tasks, verdicts, opens)
    else
      held = held + carryOut(ids, states, bodies, verdicts, opens)
    end
    if atLimit then
      return math.min(again, atLimit), true
    elseif fit == #ids and #ids < wanted and not (hand and hand.sparing) then
      break
    end
  end
  return again
end

rules = cjson.decode(ARGV[at])
local freed = own.meta.opens and {}
if settleSlots(at + 1, claim.lease, freed) then
  openNow(own, freed or {})
  if claim.max == 0 then
    wake(own) -- the worker's claim waits elsewhere
  end
end

local again, atLimit = NEVER, nil
if claiming then
  again, atLimit = claimUnderLimits()
  again = math.min(again, nextOpening(own, claim.digest))
end
writeSlots(claim)
writeUsages()
return conclude(again, atLimit and 'limit')
