-- A write buffer. Tasks of trees travel in small batches, and a command costs far more than an
-- argument, so like writes to a key are sent as one. The keys "states", "running" and the
-- lists of place.lua are written this way: flush one before any other command on it.

local buffered = {} -- by key: a command with its arguments

local function flush(key)
  local command = buffered[key]
  if command then
    buffered[key] = nil
    call(unpack(command))
  end
end

local function flushAll()
  for key in pairs(buffered) do
    flush(key)
  end
end

-- write adds items to a command on a key, each followed by the value if there is one, or by its own
-- if that is a list.
local function write(name, key, items, value)
  local command = buffered[key]
  local n = command and #command
  if not command or command[1] ~= name or n > 2 * CHUNK then
    flush(key)
    command = {name, key, unpack(items)} -- with values, this only makes room
    buffered[key], n = command, 2
    if not value then
      return
    end
  end
  if type(value) == 'table' then
    for i = 1, #items do
      command[n + 2 * i - 1], command[n + 2 * i] = items[i], value[i]
    end
  elseif value then
    for i = 1, #items do
      command[n + 2 * i - 1], command[n + 2 * i] = items[i], value
    end
  else
    for i = 1, #items do
      command[n + i] = items[i]
    end
  end
end
