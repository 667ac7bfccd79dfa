-- A record is a string under its partition's prefix, "record:" and its name. An index
-- is a sorted set of such names by due time, one under each prefix.

local RECORD = '>dI4c0'       -- version and index; the value follows
local WRITE = '>ddBddI4c0' -- expected version, new version, delete, TTL in ms, due, index

-- expects tells whether a record is at the version that a write expects, and returns its index.
local function expects(prefix, name, write)
  local record, expected, version, index = call('GET', prefix .. 'record:' .. name), struct.unpack('>d', write), 0, ''
  if record then
    version, index = struct.unpack(RECORD, record)
  end
  return expected < 0 or expected == version, index
end

-- writeRecord takes the version that the record gets unless the write names one.
local function writeRecord(prefix, name, write, value, oldIndex, version)
  local key = prefix .. 'record:' .. name
  local _, chosen, delete, ttl, due, index = struct.unpack(WRITE, write)
  if oldIndex ~= '' then
    call('ZREM', prefix .. 'index:' .. oldIndex, name)
  end
  if delete == 1 then
    return call('DEL', key)
  end

  local record = struct.pack(RECORD, chosen > 0 and chosen or version, #index, index) .. value
  if ttl > 0 then
    call('SET', key, record, 'PX', ttl)
  else
    call('SET', key, record)
  end
  if index ~= '' then
    call('ZADD', prefix .. 'index:' .. index, now + due, name)
  end
end
