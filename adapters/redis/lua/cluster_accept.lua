-- Carries out the decision of cluster_admit.lua, and answers as an exchange does.
--
-- ARGV goes on with the offer, and the decision or, if none could be had, nothing.

local offer = cmsgpack.unpack(ARGV[at])
local decision = ARGV[at + 1] ~= '' and cmsgpack.unpack(ARGV[at + 1]) or {verdicts = {}}
local again = decision.atLimit or offer.unfinished and now or NEVER

-- endOfferedTurns passes over the key lines that another claim has moved since the offer.
local function endOfferedTurns()
  local byEntry, lines, verdicts = {}, {}, {}
  for i, verdict in ipairs(decision.verdicts) do
    local entry = offer.turns[i]
    if byEntry[entry] == nil then
      local line = readTurn(entry)
      byEntry[entry] = call('ZSCORE', own.base .. 'turns:' .. line.profile, entry) and line
    end
    lines[i], verdicts[i] = byEntry[entry], (verdict == true or not offer.misfiled[i]) and verdict
  end
  holdLines(own, endTurns(own, lines, verdicts), decision.opens, claim.digest)
end

if offer.ids[1] then
  local states = statesOf(own, offer.ids)
  for _, batch in ipairs(group(offer.ids, states, #offer.ids, decision.verdicts)) do
    if isLeased(batch, claim.token) then
      local verdict, debounce = decision.verdicts[batch.first], batch.debounce
      lift(own, batch)
      batch.debounce = debounce -- an offer is no start
      if verdict == true then
        handOut(own, batch, states[batch.first], claim, reply)
      elseif verdict and offer.turns then
        batch.place, again = SORTED, now -- the next claim returns it to its key line
        put(own, batch)
      elseif verdict then
        hold(own, batch, verdict, decision.opens[verdict], claim.digest)
        again = now -- tasks that may run can lie behind it
      else
        batch.place, batch.quiet = SORTED, decision.atLimit -- or idle workers would keep waking each other
        put(own, batch)
      end
    end
  end
end
if decision.openings and offer.lanes[1] then
  local released = reopen(own, offer.lanes, decision.openings, claim)
  again = (released or own.meta.sorted) and not decision.atLimit and now or again
end
if offer.turns then
  endOfferedTurns()
end
if decision.ended then
  openNow(own, decision.freed or {})
  wake(own)
end
return conclude(math.min(again, claiming and nextOpening(own, claim.digest) or NEVER), decision.atLimit and 'limit')
