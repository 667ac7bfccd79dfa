-- Reading and changing a queue's record.

local function add(meta, field, change)
  local sum = (meta[field] or 0) + change
  meta[field] = sum > 0 and sum or nil
end

-- excessOf takes the bounds of the history: its age, that of awaited tasks, its count, and its bytes or zero. For
-- each of the lists "history" and "awaited" it returns false, or the time by which the tasks that are too old ended.
-- Then it returns how many tasks and bytes must go, and a few more, so that most calls need not trim.
local function excessOf(meta, bounds)
  local age, awaitedAge, most, mostBytes = unpackFrom('>dddd', bounds)
  local tasks, bytes = 0, 0
  if (meta.history or 0) > most then
    tasks = meta.history - most + math.floor(most / 50)
  end
  if mostBytes > 0 and (meta.bytes or 0) > mostBytes then
    bytes = meta.bytes - mostBytes + math.floor(mostBytes / 50)
  end
  local over = tasks > 0 or bytes > 0 or (meta.historyAt or NEVER) <= now - age
  return over and now - age, (meta.awaitedAt or NEVER) <= now - awaitedAge and now - awaitedAge, tasks, bytes
end
