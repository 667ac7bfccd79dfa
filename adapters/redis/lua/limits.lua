-- Counting tasks against limits. Package internal/store/limits has the same arithmetic
-- in Go, with the reasons for it.
--
-- Each scope has a string with its usage. The hash "slots" has a field for each job that
-- runs under a limit, so that its slot is returned once, or when its lease runs out.

local UNLIMITED, STEPS, POLL, TURN_TIME = 2 ^ 31 - 1, 100, 200e3, 1e6
local USAGE = '>I4dddI4c0I4c0' -- running, the period, the turn's end, the next turn, the last party, the turn's; starts follow
local STARTS = '>I4d'          -- how many, and until when they count
local SLOT = '>dI4c0I4c0I4c0'  -- its end, the profile, the queue's scope, the job's
local NO_LIMIT = {running = 0, starts = 0}

local LIMITS = KEYS[1]:match('^[^{]*') .. '{limits}:'
local SLOTS, USAGES = LIMITS .. 'slots', LIMITS .. 'usage:'

local rules = {jobs = {}}
local usages, unread = {}, {}

-- usageOf returns a usage that readUsages is yet to fill in.
local function usageOf(scope)
  local u = usages[scope]
  if not u and scope ~= '' then
    u = {key = USAGES .. scope, stored = false, running = 0, period = 0, turnUntil = 0, nextTurn = 0, last = '', turn = '', starts = false}
    usages[scope], unread[#unread + 1] = u, u
  end
  return u
end

local function readUsages()
  for first = 1, #unread, CHUNK do
    local keys = {}
    for i = first, math.min(first + CHUNK - 1, #unread) do
      keys[#keys + 1] = unread[i].key
    end
    for i, stored in ipairs(call('MGET', unpack(keys))) do
      if stored then
        local u, at = unread[first + i - 1], nil
        u.stored = stored
        u.running, u.period, u.turnUntil, u.nextTurn, u.last, u.turn, at = unpackFrom(USAGE, stored)
        u.turn = u.turnUntil > now and u.turn or ''
        while at <= #stored do
          local n, lapses
          n, lapses, at = unpackFrom(STARTS, stored, at)
          if lapses > now then
            u.starts = u.starts or {}
            u.starts[#u.starts + 1] = {n, lapses}
          end
        end
      end
    end
  end
  unread = {}
end

local function writeUsages()
  local lasting, gone = {}, {}
  for _, u in pairs(usages) do
    local expiry = math.max(u.turnUntil, u.nextTurn, u.starts and u.starts[#u.starts][2] or 0)
    if u.running > 0 or expiry > now then
      local value = pack(USAGE, u.running, u.period, u.turnUntil, u.nextTurn, #u.last, u.last, #u.turn, u.turn)
      for i = 1, u.starts and #u.starts or 0 do
        value = value .. pack(STARTS, u.starts[i][1], u.starts[i][2])
      end
      if value ~= u.stored and u.running > 0 then
        lasting[#lasting + 1], lasting[#lasting + 2] = u.key, value
      elseif value ~= u.stored then
        call('SET', u.key, value, 'PX', math.ceil((expiry - now) / 1000))
      end
    elseif u.stored then
      gone[#gone + 1] = u.key
    end
  end
  for first = 1, #lasting, 2 * CHUNK do
    call('MSET', unpack(lasting, first, math.min(first + 2 * CHUNK - 1, #lasting)))
  end
  for first = 1, #gone, CHUNK do
    call('DEL', unpack(gone, first, math.min(first + CHUNK - 1, #gone)))
  end
end

-- scopeOf returns the name of a task's scope under a rule, its limit, and whether it is the key's own.
local function scopeOf(rule, key)
  local limit = rule and (rule.keys[key] or rule)
  if not limit or limit.running == 0 and limit.starts == 0 then
    return '', NO_LIMIT, false
  elseif limit ~= rule or rule.perKey then
    return rule.name .. '\n' .. key, limit, true
  end
  return rule.name, limit, false
end

local function isWhole()
  return rules.queue and rules.queue.whole
end

local function sharedLane(profile, jobScope)
  return profile .. '\t' .. jobScope .. '\t'
end

local function laneOf(profile, queueScope, jobScope)
  return sharedLane(profile, jobScope) .. (isWhole() and '' or queueScope)
end

-- gateOf returns the two scopes that a task needs room in.
local function gateOf(queue, profile, job, key)
  local queueScope, queueLimit = scopeOf(rules.queue, key)
  local jobScope, jobLimit, keyed = scopeOf(rules.jobs[job], key)
  local party = queue .. '\n' .. profile
  if queueScope ~= '' and not isWhole() and rules.jobs[job] then
    party = party .. '\n' .. rules.jobs[job].name
  end
  usageOf(queueScope)
  usageOf(jobScope)
  return {
    profile = profile, party = party, keyed = keyed,
    queueScope = queueScope, queueLimit = queueLimit, jobScope = jobScope, jobLimit = jobLimit,
  }
end

-- gatesOf returns the gate of each task of a list that has the profile, the job and the key of each.
local function gatesOf(queue, tasks)
  local gates = {}
  for i = 1, #tasks / 3 do
    local profile, job, key = tasks[3 * i - 2], tasks[3 * i - 1], tasks[3 * i]
    local same = i > 1 and key == tasks[3 * i - 3] and job == tasks[3 * i - 4] and profile == tasks[3 * i - 5]
    gates[i] = same and gates[i - 1] or gateOf(queue, profile, job, key)
  end
  return gates
end

-- setPeriod makes the starts count for the period of a limit that has changed.
local function setPeriod(u, period)
  local counting = {}
  for _, starts in ipairs(u.starts or counting) do
    starts[2] = starts[2] - u.period + period
    counting[#counting + 1] = starts[2] > now and starts or nil
  end
  u.period, u.starts = period, counting[1] and counting or false
end

-- room returns how many more tasks of a party may start. If the rate allows none, it
-- also returns until when.
local function room(u, limit, party)
  if not u then
    return UNLIMITED
  end
  if limit.starts > 0 and limit.period ~= u.period then
    setPeriod(u, limit.period)
  end
  local n = limit.starts > 0 and limit.starts or UNLIMITED
  for i = limit.starts > 0 and u.starts and #u.starts or 0, 1, -1 do
    n = n - u.starts[i][1]
    if n <= 0 then
      return 0, u.starts[i][2]
    end
  end
  if limit.running > 0 and limit.running - u.running < n then
    n = limit.running - u.running
  end
  if u.turn ~= '' and u.turn ~= party then
    n = n - 1
  end
  return n > 0 and n or 0
end

local function offersTurn(u, party)
  return u.turn == party or u.last ~= '' and u.last ~= party and u.turn == '' and u.nextTurn <= now
end

local function start(u, limit, party, takesSlot)
  u.running, u.last = u.running + (takesSlot and 1 or 0), party
  if u.turn == party then
    u.turn, u.turnUntil, u.nextTurn = '', 0, now + TURN_TIME
  end
  if limit.starts > 0 then
    u.starts = u.starts or {}
    local lapses, step, last = now + limit.period, math.max(math.floor(limit.period / STEPS), 1), u.starts[#u.starts]
    if last and math.floor(last[2] / step) >= math.floor(lapses / step) then
      last[1], last[2] = last[1] + 1, math.max(last[2], lapses)
    else
      u.starts[#u.starts + 1] = {1, lapses}
    end
  end
end

local function refuse(u, party, lane, again)
  if offersTurn(u, party) then
    u.turn, u.turnUntil = party, again + TURN_TIME
  end
  return lane, again
end

-- judge returns true and whether the task takes a slot, or else its lane and when that opens.
-- The lane is empty if the whole queue is at its limit.
local function judge(g)
  local queueUsage, jobUsage, party = usages[g.queueScope], usages[g.jobScope], g.party
  local queueRoom, queueAgain = room(queueUsage, g.queueLimit, party)
  local jobRoom, jobAgain = room(jobUsage, g.jobLimit, party)
  if queueRoom > 0 and jobRoom > 0 then
    local takesSlot = g.queueLimit.running > 0 or g.jobLimit.running > 0
    if queueUsage then
      start(queueUsage, g.queueLimit, party, takesSlot)
    end
    if jobUsage then
      start(jobUsage, g.jobLimit, party, takesSlot)
    end
    return true, takesSlot
  end
  queueAgain, jobAgain = queueRoom == 0 and (queueAgain or now + POLL) or 0, jobRoom == 0 and (jobAgain or now + POLL) or 0
  if queueRoom == 0 and isWhole() then
    return refuse(queueUsage, party, '', queueAgain)
  elseif jobRoom == 0 and not g.keyed then
    return refuse(jobUsage, party, sharedLane(g.profile, g.jobScope), jobAgain)
  end
  local lane = laneOf(g.profile, g.queueScope, g.jobScope)
  return refuse(jobAgain > queueAgain and jobUsage or queueUsage, party, lane, math.max(jobAgain, queueAgain))
end

-- admit decides on tasks in order, until most have started or the whole queue is at its
-- limit. It returns true or a lane for each that it has decided on, when each lane
-- opens, and when to look again if it stopped at that limit.
local function admit(ids, gates, most, claim)
  readUsages()
  local verdicts, opens, slots, ends = {}, {}, {}, now + claim.lease
  local atLimit
  for i, g in ipairs(gates) do
    local verdict, detail = judge(g)
    if verdict == '' then
      atLimit = detail
      break
    end
    verdicts[i] = verdict
    if verdict ~= true then
      opens[verdict] = detail
    else
      if detail then
        slots[#slots + 1] = claim.token .. ids[i]
        slots[#slots + 1] = pack(SLOT, ends, #g.profile, g.profile, #g.queueScope, g.queueScope, #g.jobScope, g.jobScope)
      end
      most = most - 1
      if most == 0 then
        break
      end
    end
  end
  if slots[1] then
    call('HSET', SLOTS, unpack(slots))
    call('ZADD', LIMITS .. 'expiry', 'LT', ends, 'slots')
  end
  return verdicts, opens, atLimit
end

-- mostToRead lowers a number of tasks to one more than the whole queue has room for.
local function mostToRead(n)
  if not isWhole() then
    return n
  end
  local u = usageOf(rules.queue.name)
  readUsages()
  return math.min(n, room(u, rules.queue, u.turn) + 1)
end

-- openings returns, for lanes with these first tasks, how many of each go back in line,
-- and until when the lane is closed then.
local function openings(lanes, gates)
  readUsages()
  local result = {}
  for i, g in ipairs(gates) do
    local scopes = {}
    if lanes[i] == sharedLane(g.profile, g.jobScope) then
      scopes = {{g.jobScope, g.jobLimit}}
    elseif lanes[i] == laneOf(g.profile, g.queueScope, g.jobScope) then
      scopes = {{g.jobScope, g.jobLimit}, {g.queueScope, g.queueLimit}}
    end
    local tasks, later, closed = UNLIMITED, now + POLL + #lanes * 5000, 0
    for _, scope in ipairs(scopes) do
      local u, limit = usages[scope[1]], scope[2]
      if u then
        local n, opens = room(u, limit, g.party)
        tasks, closed = math.min(tasks, n == 0 and offersTurn(u, g.party) and 1 or n), math.max(closed, opens or 0)
        later = math.min(later, u.starts and u.starts[1][2] or limit.starts > 0 and now + limit.period or later)
      end
    end
    result[2 * i - 1], result[2 * i] = tasks, closed > 0 and closed or later
  end
  return result
end

-- returnSlots takes the fields and the values of slots. If it is given a set, it adds the
-- lanes to it that may have room now.
local function returnSlots(fields, slots, lanes)
  local freed = {}
  for _, slot in ipairs(slots) do
    if slot then
      local _, profile, queueScope, jobScope = unpackFrom(SLOT, slot)
      freed[#freed + 1] = usageOf(queueScope)
      freed[#freed + 1] = usageOf(jobScope)
      if lanes then
        lanes[laneOf(profile, queueScope, jobScope)], lanes[sharedLane(profile, jobScope)] = true, true
        lanes[laneOf(profile, queueScope, '')] = true
      end
    end
  end
  if freed[1] then
    call('HDEL', SLOTS, unpack(fields))
    readUsages()
    for _, u in ipairs(freed) do
      u.running = math.max(u.running - 1, 0)
    end
  end
  return freed[1] ~= nil
end

-- expireSlots reads every slot, but only about once in the length of a lease.
local function expireSlots()
  if (tonumber(call('ZSCORE', LIMITS .. 'expiry', 'slots')) or NEVER) > now then
    return
  end
  local all, fields, slots, first = call('HGETALL', SLOTS), {}, {}, NEVER
  for i = 1, #all, 2 do
    local ends = unpackFrom('>d', all[i + 1])
    if ends <= now and #fields < CHUNK then
      fields[#fields + 1], slots[#slots + 1] = all[i], all[i + 1]
    else
      first = math.min(first, ends)
    end
  end
  returnSlots(fields, slots)
  if first < NEVER then
    call('ZADD', LIMITS .. 'expiry', first, 'slots')
  else
    call('DEL', LIMITS .. 'expiry')
  end
end

-- settleSlots reads from ARGV at a position: the rules; how many slots end and how many are
-- renewed; and their fields. It tells whether any has ended.
local function settleSlots(at, length, lanes)
  rules = cjson.decode(ARGV[at])
  local ending, renewing = unpackFrom('>I4I4', ARGV[at + 1])
  local ended = false
  at = at + 2
  if ending > 0 then
    local fields = {unpack(ARGV, at, at + ending - 1)}
    ended = returnSlots(fields, call('HMGET', SLOTS, unpack(fields)), lanes)
  end
  at = at + ending
  if renewing > 0 then
    local renewed = {}
    for i, slot in ipairs(call('HMGET', SLOTS, unpack(ARGV, at, at + renewing - 1))) do
      if slot then
        renewed[#renewed + 1], renewed[#renewed + 2] = ARGV[at + i - 1], pack('>d', now + length) .. slot:sub(9)
      end
    end
    if renewed[1] then
      call('HSET', SLOTS, unpack(renewed))
    end
  end
  expireSlots()
  return ended
end
