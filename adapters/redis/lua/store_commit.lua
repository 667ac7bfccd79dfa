-- Applies transactions, and returns for each 1, or 0 after a conflict.
--
-- ARGV: for each transaction its shard's prefix and the number of its writes,
-- then for each write a name, a header and a value.

local HEADER = '>dBddBI4c0' -- expected version, delete, TTL in ms, due, by key, index

-- Versions follow the clock, so none comes twice even if a failover loses writes.
local clock = math.max(tonumber(meta[2]) or 0, now)

-- check returns the index that each record is in, or nil after a conflict.
local function check(shard, first, last)
  local indexes = {}
  for at = first, last, 3 do
    local record, expected, version = call('GET', shard .. 'record:' .. ARGV[at]), struct.unpack('>d', ARGV[at + 1]), 0
    if record then
      version, indexes[at] = struct.unpack(RECORD, record)
    end
    if expected >= 0 and expected ~= version then
      return nil
    end
  end
  return indexes
end

local function apply(shard, at, oldIndex)
  local name = ARGV[at]
  local key = shard .. 'record:' .. name
  local _, delete, ttl, due, byKey, index = struct.unpack(HEADER, ARGV[at + 1])
  if oldIndex and oldIndex ~= '' then
    call('ZREM', shard .. 'index:' .. oldIndex, name)
  end
  if delete == 1 then
    return call('DEL', key)
  end

  local record = struct.pack(RECORD, clock, #index, index) .. ARGV[at + 2]
  if ttl > 0 then
    call('SET', key, record, 'PX', ttl)
  else
    call('SET', key, record)
  end
  if index ~= '' then
    call('ZADD', shard .. 'index:' .. index, byKey == 1 and 0 or now + due, name)
  end
end

local applied, start = {}, 1
while ARGV[start] do
  local shard, first, last = ARGV[start], start + 2, start + 1 + 3 * ARGV[start + 1]
  local indexes = check(shard, first, last)
  if indexes then
    clock = clock + 1
    for at = first, last, 3 do
      apply(shard, at, indexes[at])
    end
  end
  applied[#applied + 1], start = indexes and 1 or 0, last + 1
end
call('HSET', META, 'version', VERSION, 'clock', clock)
return applied
