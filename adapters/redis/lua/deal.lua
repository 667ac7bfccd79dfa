-- A fair claim deals its candidates from the key lines whose turns are next. A hand has the id, the
-- ticket and the line of each. Those tickets are out of their lines until takeFromHand.

local function addToHand(hand, line, ticket)
  local n = #hand.ids + 1
  hand.ids[n], hand.tickets[n], hand.lines[n] = ticket:sub(21), ticket, line
end

-- dealRounds fills a hand up to n from some lines of one rank, each of which has given one task.
local function dealRounds(q, hand, lines, n, check)
  local rounds = 1
  while lines[1] and #hand.ids < n do
    local missing = n - #hand.ids
    local each, drawn, unspent = math.max(math.floor(missing / #lines), 1), {}, {}
    for i = 1, math.min(#lines, missing) do
      local line, gaveUp = lines[i], false
      local wanted = line.most > 0 and math.min(each, line.most - rounds) or each
      drawn[i] = {}
      if wanted > 0 then
        drawn[i], gaveUp = draw(q, line.name, wanted, check)
      end
      if #drawn[i] == each then
        unspent[#unspent + 1] = line
      elseif gaveUp then
        hand.unfinished = true
      elseif #drawn[i] == wanted then
        hand.unfinished, hand.sparing = true, true
      end
    end
    for round = 1, each do
      for i, tickets in ipairs(drawn) do
        if tickets[round] then
          addToHand(hand, lines[i], tickets[round])
        end
      end
    end
    lines, rounds = unspent, rounds + each
  end
end

-- deal returns a hand of up to n tasks. It is unfinished if it has stopped short of some, and also
-- sparing if that is since a limit would refuse them.
local function deal(q, claim, n)
  local hand, offsets, check = {ids = {}, tickets = {}, lines = {}}, {}, newGapCheck(q)
  for profile in pairs(claim.profiles or {}) do
    offsets[profile] = 0
  end
  for _, profile in ipairs(not claim.profiles and call('SMEMBERS', q.base .. 'turns') or {}) do
    offsets[profile] = 0
  end

  local ofRank, passed = {}, {}
  while #hand.ids < n and not hand.unfinished do
    local wanted = math.min(n - #hand.ids + #passed, CHUNK)
    local lines = nextLines(q, offsets, wanted)
    if lines[1] and q.meta.pausedUntil then
      markPaused(q, lines)
    end
    for _, line in ipairs(lines) do
      if ofRank[1] and line.rank ~= ofRank[1].rank then
        dealRounds(q, hand, ofRank, n, check)
        ofRank = {}
      end
      if #hand.ids == n or hand.unfinished then
        break
      end
      local tickets
      if not line.resumes then
        tickets, hand.unfinished = draw(q, line.name, 1, check)
      end
      if tickets and tickets[1] then
        addToHand(hand, line, tickets[1])
        ofRank[#ofRank + 1] = line
      elseif not hand.unfinished then
        passed[#passed + 1] = line
      end
    end
    if #lines < wanted and not hand.unfinished then
      dealRounds(q, hand, ofRank, n, check)
      break
    end
    hand.unfinished = hand.unfinished or #passed >= CHUNK
  end
  if passed[1] then
    setAside(q, passed)
  end
  return hand
end

-- takeFromHand lifts the tasks that have a label, and calls place with each batch of them, which must put
-- it, and with its position in the hand. The other tasks go back to their lines.
local function takeFromHand(q, hand, states, labels, place)
  local ids, theirStates, theirLabels, positions, returning = {}, {}, {}, {}, {}
  for i, id in ipairs(hand.ids) do
    if labels[i] then
      local n = #ids + 1
      ids[n], theirStates[n], theirLabels[n], positions[n] = id, states[i], labels[i], i
    end
  end
  for i = #ids < #hand.ids and #hand.ids or 0, 1, -1 do
    if not labels[i] then
      append(returning, hand.lines[i].name, hand.tickets[i])
    end
  end
  for name, reversed in pairs(returning) do
    pushBack(q, name, reversed)
  end
  take(q, ids, theirStates, #ids, theirLabels, function(batch, first)
    place(batch, positions[first])
  end)
end

-- prepareTurns tells whether a claim is to be dealt its tasks, and if so moves the waiting ones into key
-- lines. A claim with limits passes its rules of jobs. If it leaves a backlog, it notes that in the claim.
local function prepareTurns(q, claim, limitedJobs)
  local meta = q.meta
  meta.pausedUntil = (meta.pausedUntil or 0) > now and meta.pausedUntil or nil
  if (meta.resumes or NEVER) <= now then
    resumeLines(q)
  end
  if not (claim.fair or meta.keyed) then
    if meta.keyLines then
      deal(q, claim, 1) -- it finds the lines empty, and drops them
    end
    return false
  end
  if not (limitedJobs or meta.keyLines or meta.pausedUntil or (meta.line or 0) + (meta.sorted or 0) > claim.max) then
    return false -- no task need wait for its turn
  end

  local new, more = fillKeyLines(q, claim, limitedJobs or {})
  local before = takeTurns(q, #new)
  for i, line in ipairs(new) do
    line.turn, line.most = before + i, 0
  end
  joinRotation(q, new)
  claim.backlog, claim.filling = more, more and claim.mayFill
  return true
end

-- isMisfiled tells whether a task's job has got a limit since the task moved into its line. If it is
-- refused it moves again, so that the line's other jobs need not wait.
local function isMisfiled(line, job, limitedJobs)
  return limitedJobs[job] ~= nil and select(2, partsOfKeyLine(line.name)) == ''
end
