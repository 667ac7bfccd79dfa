-- Claiming merges the best lines, reading from each little more than it takes.

local REPLY_KIB = 8192 -- a reply ends with the task that takes it past this

local function before(a, b)
  return a.rank < b.rank or a.rank == b.rank and a.due < b.due
end

-- addLines adds the best lines of a profile that the quotas leave open. Each
-- notes the name of the quota that it draws on.
local function addLines(lines, profile, want)
  local quota, used, enough = want.quota, {}, #lines + want.max
  local from, size = 0, want.max + want.closed
  repeat
    local heads = call('ZRANGE', base .. 'heads:' .. profile, from, from + size - 1)
    for _, head in ipairs(heads) do
      local rank, due, at = unpackFrom('>I4d', head)
      local lane = head:sub(at)
      local name = (quota[lane] or not next(quota)) and lane or lane:match('^[^\n]*') .. '\n'
      if quota[name] then
        used[name] = (used[name] or 0) + 1
      end
      if not quota[name] or used[name] <= quota[name] then
        lines[#lines + 1] = {profile = profile, lane = lane, quota = name, head = head, rank = rank, due = due, taken = 0}
      end
    end
    local ended = #heads < size
    from, size = from + size, CHUNK
  until ended or #lines >= enough
end

-- bestLines returns the lines that may hold the next tasks, the best first.
local function bestLines(want)
  local lines = {}
  for profile in pairs(want.profiles or queue.waiting) do
    if queue.waiting[profile] then
      addLines(lines, profile, want)
    end
  end
  if next(queue.waiting, (next(queue.waiting))) then -- the heads of one profile are in order
    table.sort(lines, before)
  end
  return lines
end

-- advance looks at a line's next ticket, and tells whether there is one. If it
-- has to read, it reads some tickets ahead.
local function advance(line, ahead)
  local ticket = line.tickets and line.tickets[line.taken - line.offset + 1]
  if not ticket and not line.short then
    line.tickets = call('ZRANGE', lineKey(line.profile, line.lane), line.taken, line.taken + ahead)
    line.offset, line.short, ticket = line.taken, #line.tickets <= ahead, line.tickets[1]
  end
  if ticket then
    line.rank, line.due, line.size, line.id = unpackFrom(TICKET, ticket)
  else
    line.id = nil
  end
  return ticket
end

-- leave removes from a line the tickets that were taken.
local function leave(line)
  local heads = base .. 'heads:' .. line.profile
  call('ZREMRANGEBYRANK', lineKey(line.profile, line.lane), '0', line.taken - 1)
  local head = line.id and pack(HEAD, line.rank, line.due, line.lane)
  if head ~= line.head then
    if head then
      call('ZADD', heads, '0', head) -- first, or Redis would free the set and make it again
    end
    call('ZREM', heads, line.head)
  end
  count(queue.waiting, line.profile, -line.taken)
end

-- sink moves the first line back to where its next ticket belongs.
local function sink(lines)
  local line, at = table.remove(lines, 1), #lines
  while at > 0 and before(line, lines[at]) do
    at = at - 1
  end
  table.insert(lines, at + 1, line)
end

-- claim leases tasks, and returns their ids and the KiB of their bodies kept apart.
local function claim(want)
  local lines, quota = bestLines(want), want.quota
  local share = math.ceil(want.max / math.max(#lines, 1))
  local ids, leases, used, n, size = {}, {}, {}, 0, 0
  while lines[1] and n < want.max and size < REPLY_KIB do
    local line = lines[1]
    local allowed = quota[line.quota]
    if allowed ~= 0 then
      if line.taken == 0 then
        advance(line, share)
        line.lease, used[#used + 1] = newLease(want.token, 0, now + want.lease, 0, line.profile), line
      end
      n, size, line.taken = n + 1, size + line.size, line.taken + 1
      ids[n], leases[2 * n - 1], leases[2 * n] = line.id, line.id, line.lease
      quota[line.quota] = allowed and allowed - 1
    end
    if allowed == 0 or not advance(line, line.taken) then
      table.remove(lines, 1)
    elseif lines[2] and before(lines[2], line) then
      sink(lines)
    end
  end

  for _, line in ipairs(used) do
    leave(line)
  end
  if n > 0 then
    call('HSET', LEASES, unpack(leases))
    queue.expiry = math.min(queue.expiry or NEVER, now + want.lease)
  end
  return ids, size
end
