-- What the scopes of limits have used. Each scope has a string, for as long as it has something to say.

-- How many tasks run, and the last party to start one. A scope with a rate or with turns goes on
-- with the period, the turn's end, the next turn and the turn's party, and then with its starts.
local USAGE, TIMES = '>I4I4c0', '>dddI4c0'
local STARTS = '>I4d' -- how many, and until when they count

local LIMITS = KEYS[1]:match('^[^{]*') .. '{limits}:'
local USAGES = LIMITS .. 'usage:'

-- The scopes that the script has met: by name, and in order with their keys and stored values.
local scopesByName, scopes, usageKeys, storedUsages = {}, {}, {}, {}

-- scopeNamed returns a scope whose usage readUsages is yet to add. A script makes one for most
-- tasks, so it has few fields: period, turn, turnUntil, nextTurn and starts come when needed.
local function scopeNamed(name)
  local scope = scopesByName[name]
  if not scope then
    local n = #scopes + 1
    scope = {name = name, limit = false, running = 0, last = ''}
    scopesByName[name], scopes[n], usageKeys[n] = scope, scope, USAGES .. name
  end
  return scope
end

local function readTimes(scope, stored, at)
  local turn, n, lapses
  scope.period, scope.turnUntil, scope.nextTurn, turn, at = unpackFrom(TIMES, stored, at)
  scope.turn = scope.turnUntil > now and turn or nil
  while at <= #stored do
    n, lapses, at = unpackFrom(STARTS, stored, at)
    if lapses > now then
      scope.starts = scope.starts or {}
      scope.starts[#scope.starts + 1] = {n, lapses}
    end
  end
end

-- readUsages fills in the scopes that are new. Their slots may have been returned already.
local function readUsages()
  for first = #storedUsages + 1, #scopes, CHUNK do
    local values = call('MGET', unpack(usageKeys, first, math.min(first + CHUNK - 1, #scopes)))
    local decoded, running, last, at -- most scopes have the value of the one before
    for i = 1, #values do
      local scope, stored = scopes[first + i - 1], values[i]
      storedUsages[first + i - 1] = stored
      if stored and stored ~= decoded then
        decoded, running, last, at = stored, unpackFrom(USAGE, stored)
      end
      if stored then
        scope.running, scope.last = scope.running + running, last
        if at <= #stored then
          readTimes(scope, stored, at)
        end
      end
      if scope.running < 0 then
        scope.running = 0
      end
    end
  end
end

-- packTimes also returns when they cease to matter.
local function packTimes(scope)
  local turn, turnUntil, nextTurn = scope.turn or '', scope.turnUntil or 0, scope.nextTurn or 0
  local times, expiry = pack(TIMES, scope.period or 0, turnUntil, nextTurn, #turn, turn), math.max(turnUntil, nextTurn)
  for _, starts in ipairs(scope.starts or {}) do
    times, expiry = times .. pack(STARTS, starts[1], starts[2]), math.max(expiry, starts[2])
  end
  return expiry > now and times or '', expiry
end

local function writeUsages()
  readUsages()
  local lasting, n, gone = {}, 0, {}
  local encoded, running, last -- as in readUsages
  for i = 1, #scopes do
    local scope, stored, times, expiry = scopes[i], storedUsages[i], '', 0
    if scope.starts or scope.turnUntil then
      times, expiry = packTimes(scope)
    end
    if scope.running > 0 or expiry > now then
      if scope.running ~= running or scope.last ~= last then
        running, last = scope.running, scope.last
        encoded = pack(USAGE, running, #last, last)
      end
      local value = encoded .. times
      if value ~= stored and scope.running > 0 then
        lasting[n + 1], lasting[n + 2], n = usageKeys[i], value, n + 2
      elseif value ~= stored then
        call('SET', usageKeys[i], value, 'PX', math.ceil((expiry - now) / 1000))
      end
    elseif stored then
      gone[#gone + 1] = usageKeys[i]
    end
  end
  for first = 1, n, 2 * CHUNK do
    call('MSET', unpack(lasting, first, math.min(first + 2 * CHUNK - 1, n)))
  end
  for first = 1, #gone, CHUNK do
    call('DEL', unpack(gone, first, math.min(first + CHUNK - 1, #gone)))
  end
end
