-- The claim of a worker without limits, if it is fair or the queue has key lines. It tells whether any
-- are left. If the queue has lanes, it claims nothing and says so.

if not claiming or own.meta.opens then
  return conclude(NEVER, claiming and 'lanes')
end

-- onlyRotation returns the key of the one rotation that the claim deals from, if there is just one.
local function onlyRotation()
  local keys = {}
  for _, profile in ipairs(call('SMEMBERS', own.base .. 'turns')) do
    keys[#keys + 1] = (not claim.profiles or claim.profiles[profile]) and own.base .. 'turns:' .. profile or nil
  end
  return not keys[2] and keys[1]
end

-- claimOneOfEach is the short way to begin, for key lines that have nothing but lists without gaps, and no
-- pauses. It hands out a task of each of the next lines, until one is empty or has another rank.
local function claimOneOfEach(rotation)
  local entries, prefix = call('ZRANGE', rotation, '0', claim.max - 1), own.base .. 'keyline:'
  local ids, tickets, turns, turn = {}, {}, {}, own.meta.turn
  local rank = entries[1] and unpackFrom('>I4', entries[1])
  for i, entry in ipairs(entries) do
    local name = entry:sub(TURN_NAME_AT)
    local ticket = unpackFrom('>I4', entry) == rank and call('LPOP', prefix .. name)
    if not ticket then
      break
    end
    ids[i], tickets[i], turns[2 * i - 1], turns[2 * i] = ticket:sub(21), ticket, '0', pack(TURN, rank, turn + i, 0, name)
  end
  if not ids[1] then
    return
  end
  add(own.meta, 'tickets', -#ids)
  local states = statesOf(own, ids)
  local n = fitting(reply, states)
  for i = n + 1, #ids do
    pushBack(own, entries[i]:sub(TURN_NAME_AT), {tickets[i]})
  end
  take(own, ids, states, n, nil, function(batch, first)
    handOut(own, batch, states[first], claim, reply)
  end)
  takeTurns(own, n)
  call('ZREMRANGEBYRANK', rotation, '0', n - 1)
  call('ZADD', rotation, unpack(turns, 1, 2 * n))
end

-- claimInTurns tells whether it stopped short of some tasks.
local function claimInTurns()
  local meta = own.meta
  local rotation = meta.tickets == meta.keyed and not meta.keySorted and not meta.pausedUntil and onlyRotation()
  if rotation then
    claimOneOfEach(rotation)
  end
  if #reply.ids == claim.max or reply.size >= REPLY_KIB then
    return false
  end
  local hand, starts = deal(own, claim, claim.max - #reply.ids), {}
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
  return hand.unfinished
end

local unfinished
if not prepareTurns(own, claim) then
  unfinished = claimInOrder(own, claim, reply)
elseif not claim.filling then
  unfinished = claimInTurns()
end
return conclude(unfinished and now or NEVER, own.meta.keyLines and 'turns')
