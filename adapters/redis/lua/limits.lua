-- Counting tasks against limits. Package internal/store/limits has the same arithmetic
-- in Go, with the reasons for it.

local UNLIMITED, POLL, TURN_TIME = 2 ^ 31 - 1, 200e3, 1e6

-- setPeriod makes the starts count for the period of a limit that has changed.
local function setPeriod(scope, period)
  local counting = {}
  for _, starts in ipairs(scope.starts or counting) do
    starts[2] = starts[2] - scope.period + period
    counting[#counting + 1] = starts[2] > now and starts or nil
  end
  scope.period, scope.starts = period, counting[1] and counting
end

-- room returns how many more tasks of a party may start. If the rate allows none, it
-- also returns until when.
local function room(scope, party)
  local limit, n = scope.limit, UNLIMITED
  if limit.starts > 0 then
    if limit.period ~= scope.period then
      setPeriod(scope, limit.period)
    end
    n = limit.starts
    for i = scope.starts and #scope.starts or 0, 1, -1 do
      n = n - scope.starts[i][1]
      if n <= 0 then
        return 0, scope.starts[i][2]
      end
    end
  end
  if limit.running > 0 and limit.running - scope.running < n then
    n = limit.running - scope.running
  end
  if scope.turn and scope.turn ~= party then
    n = n - 1
  end
  return n > 0 and n or 0
end

local function offersTurn(scope, party)
  if scope.turn then
    return scope.turn == party
  end
  return scope.last ~= '' and scope.last ~= party and (scope.nextTurn or 0) <= now
end

local function start(scope, party, slots)
  scope.running, scope.last = scope.running + slots, party
  if scope.turn == party then
    scope.turn, scope.turnUntil, scope.nextTurn = nil, 0, now + TURN_TIME
  end
  if scope.limit.starts > 0 then
    local STEPS = 100 -- into which the starts of a period are gathered
    local all, period = scope.starts or {}, scope.limit.period
    local lapses, step, last = now + period, math.max(math.floor(period / STEPS), 1), all[#all]
    if last and math.floor(last[2] / step) >= math.floor(lapses / step) then
      last[1], last[2] = last[1] + 1, math.max(last[2], lapses)
    else
      all[#all + 1] = {1, lapses}
    end
    scope.starts = all
  end
end

-- refuse takes when each scope of a gate may have room again, or nothing if it has some. It returns
-- the task's lane and when that opens. The lane is empty if the whole queue is at its limit.
local function refuse(g, queueAgain, jobAgain)
  local scope, again = g.job, jobAgain
  local lane, shared = lanesOfGate(g)
  if queueAgain and isWhole() then
    scope, lane, again = g.queue, '', queueAgain
  elseif jobAgain and g.job.name == g.job.limit.name then -- the scope is not a key's
    lane = shared
  elseif queueAgain and queueAgain >= (jobAgain or 0) then
    scope, again = g.queue, queueAgain
  end
  if offersTurn(scope, g.party) then
    scope.turn, scope.turnUntil = g.party, again + TURN_TIME
  end
  return lane, again
end

-- admit decides on tasks in order, until most have started or the whole queue is at its
-- limit. It returns true or a lane for each that it has decided on, when each lane
-- opens, and when to look again if it stopped at that limit.
local function admit(ids, gates, most, claim)
  readUsages()
  local verdicts, opens = {}, {}
  for i = 1, #gates do
    if most == 0 then
      break
    end
    local g, queueRoom, jobRoom, queueAgain, jobAgain = gates[i], UNLIMITED, UNLIMITED, nil, nil
    if g.queue then
      queueRoom, queueAgain = room(g.queue, g.party)
    end
    if g.job then
      jobRoom, jobAgain = room(g.job, g.party)
    end
    if queueRoom > 0 and jobRoom > 0 then
      local slots = (g.queue and g.queue.limit.running > 0 or g.job and g.job.limit.running > 0) and 1 or 0
      if g.queue then
        start(g.queue, g.party, slots)
      end
      if g.job then
        start(g.job, g.party, slots)
      end
      if slots > 0 then
        addSlot(claim, ids[i], g)
      end
      verdicts[i], most = true, most - 1
    else
      local lane, again = refuse(g, queueRoom == 0 and (queueAgain or now + POLL), jobRoom == 0 and (jobAgain or now + POLL))
      if lane == '' then
        return verdicts, opens, again
      end
      verdicts[i], opens[lane] = lane, again
    end
  end
  return verdicts, opens
end

-- mostToRead lowers a number of tasks to one more than the whole queue has room for.
local function mostToRead(n)
  local scope = isWhole() and scopeOf(rules.queue, '')
  if not scope then
    return n
  end
  readUsages()
  return math.min(n, room(scope, scope.turn) + 1)
end

-- openings returns, for lanes with these first tasks, how many of each go back in line,
-- and until when the lane is closed then.
local function openings(lanes, gates)
  readUsages()
  local result = {}
  for i, g in ipairs(gates) do
    local lane, shared = lanesOfGate(g)
    local needed = lanes[i] == shared and {g.job} or lanes[i] == lane and {g.job, g.queue} or {}
    local tasks, later, closed = UNLIMITED, now + POLL + #lanes * 5000, 0
    for _, scope in pairs(needed) do
      local limit, n, opens = scope.limit, room(scope, g.party)
      tasks, closed = math.min(tasks, n == 0 and offersTurn(scope, g.party) and 1 or n), math.max(closed, opens or 0)
      later = math.min(later, scope.starts and scope.starts[1][2] or limit.starts > 0 and now + limit.period or later)
    end
    result[2 * i - 1], result[2 * i] = tasks, closed > 0 and closed or later
  end
  return result
end
