-- The order in which key lines take turns. Each has one entry, whose bytes sort by rank and then by
-- turn. That is in the rotation, the sorted set "turns:PROFILE"; or in "heldlines:LANE", if a limit holds
-- the line back; or in "pausedlines". The set "turns" has the profiles that may have a rotation.

-- The rank; the turn; the most tasks that are worth drawing, or zero for any number; and the line's name.
local TURN, TURN_NAME_AT = '>I4dI4c0', 17

local function readTurn(entry, profile)
  local rank, turn, most = unpackFrom('>I4dI4', entry)
  local name = entry:sub(TURN_NAME_AT)
  return {entry = entry, rank = rank, turn = turn, most = most, name = name, profile = profile or partsOfKeyLine(name)}
end

local function inTurnOrder(a, b)
  return a.rank < b.rank or a.rank == b.rank and a.turn < b.turn
end

-- append adds an item, or two, to one of some lists.
local function append(lists, name, item, second)
  local list = lists[name] or {}
  local n = #list
  lists[name], list[n + 1], list[n + 2] = list, item, second
end

local function leaveRotation(q, lines)
  local entries = {}
  for _, line in ipairs(lines) do
    append(entries, line.profile, line.entry)
  end
  for profile, list in pairs(entries) do
    call('ZREM', q.base .. 'turns:' .. profile, unpack(list))
  end
end

local function joinRotation(q, lines)
  local entries = {}
  for _, line in ipairs(lines) do
    append(entries, line.profile, '0', pack(TURN, line.rank, line.turn, line.most, line.name))
  end
  for profile, list in pairs(entries) do
    call('ZADD', q.base .. 'turns:' .. profile, unpack(list))
    call('SADD', q.base .. 'turns', profile)
  end
end

-- takeTurns reserves n turns, and returns the number before the first.
local function takeTurns(q, n)
  q.meta.turn = (q.meta.turn or 0) + n
  return q.meta.turn - n
end

-- nextLines returns the next n lines in the rotations of some profiles. Offsets has how many of
-- each profile's it has returned before.
local function nextLines(q, offsets, n)
  local lines, profiles = {}, 0
  for profile, offset in pairs(offsets) do
    local entries = call('ZRANGE', q.base .. 'turns:' .. profile, offset == 0 and '0' or offset, offset + n - 1)
    for _, entry in ipairs(entries) do
      lines[#lines + 1] = readTurn(entry, profile)
    end
    if entries[1] then
      profiles = profiles + 1
    elseif offset == 0 then
      call('SREM', q.base .. 'turns', profile)
    end
  end
  if profiles > 1 then
    table.sort(lines, inTurnOrder)
    lines = {unpack(lines, 1, math.min(n, #lines))}
  end
  for _, line in ipairs(lines) do
    offsets[line.profile] = offsets[line.profile] + 1
  end
  return lines
end

-- markPaused tells each line whose key is paused when that ends.
local function markPaused(q, lines)
  local keys = {}
  for i, line in ipairs(lines) do
    keys[i] = select(3, partsOfKeyLine(line.name))
  end
  for i, ends in ipairs(call('ZMSCORE', q.base .. 'pauses', unpack(keys))) do
    lines[i].resumes = ends and tonumber(ends) > now and ends or nil
  end
end

-- setAside takes lines out of the rotation that are paused, or else empty.
local function setAside(q, lines)
  local meta, paused, empty = q.meta, {}, {}
  leaveRotation(q, lines)
  for _, line in ipairs(lines) do
    if line.resumes then
      paused[#paused + 1], paused[#paused + 2] = line.resumes, line.entry
      meta.resumes = math.min(meta.resumes or NEVER, tonumber(line.resumes))
    else
      empty[#empty + 1] = line.name
    end
  end
  if paused[1] then
    call('ZADD', q.base .. 'pausedlines', unpack(paused))
  end
  if empty[1] then
    add(meta, 'keyLines', -call('SREM', q.base .. 'keylines', unpack(empty)))
  end
  if not meta.keyLines then
    call('DEL', q.base .. 'turns')
  end
end

-- resumeLines gives a chunk of the lines whose pauses have ended their old turns back.
local function resumeLines(q)
  local key = q.base .. 'pausedlines'
  local lines = call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', CHUNK)
  if lines[1] then
    call('ZREM', key, unpack(lines))
    wake(q)
  end
  for i, entry in ipairs(lines) do
    lines[i] = readTurn(entry)
  end
  joinRotation(q, lines)
  q.meta.resumes = earliest(key)
end

-- endTurns sends the lines whose tasks have started to the back. It takes the line and the verdict of
-- each task that was decided on: true, a lane, or false for neither. A task may lack its line. It returns
-- the entries of the lines that were refused, which it has taken out of the rotation, by lane.
local function endTurns(q, lines, verdicts)
  local before, ended, staying, refused = takeTurns(q, #verdicts), {}, {}, {}
  for i, verdict in ipairs(verdicts) do
    local line = verdict and lines[i]
    if line then
      ended[#ended + 1], line.ended = not line.ended and line or nil, true
      if verdict == true then
        line.turn, line.most = before + i, 0
      else
        line.lane = verdict
      end
    end
  end
  leaveRotation(q, ended)
  for _, line in ipairs(ended) do
    if line.lane then
      append(refused, line.lane, '0', pack(TURN, line.rank, line.turn, 0, line.name))
    else
      staying[#staying + 1] = line
    end
  end
  joinRotation(q, staying)
  return refused
end
