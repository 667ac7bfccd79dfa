-- Adds insertions, each wholly or not at all.
--
-- ARGV: see signals.lua; the bounds of the history, or nothing unless these are outcomes;
-- the insertions; and then any number of times what readRows reads.
-- Returns what finish does, and then the position of each insertion that is refused, with
-- the id that holds its key, or nothing if its record is not as expected.

-- For each insertion: its first id; its unique key with a period in ms; and a record's name,
-- header and value.
local INSERTION = '>I4c0I4c0dI4c0I4c0I4c0'

local ids, rest, at = {}, {}, 1
while at <= #ARGV[3] do
  local id, key, period, name, write, value
  id, key, period, name, write, value, at = unpackFrom(INSERTION, ARGV[3], at)
  ids[#ids + 1] = id
  rest[#ids] = (key ~= '' or name ~= '') and {key = key, period = period, name = name, write = write, value = value}
end

-- admit takes an insertion's key and writes its record. Else it returns why it cannot.
local function admit(id, more, repeated)
  local recorded = more.name ~= ''
  if recorded and not expects(own.base, more.name, more.write) then
    return ''
  end
  if more.key ~= '' and not repeated then
    local key, holder = own.base .. 'unique:' .. more.key, nil
    if more.period > 0 then
      holder = call('SET', key, id, 'NX', 'GET', 'PX', more.period)
    else
      holder = call('SET', key, id, 'NX', 'GET')
    end
    if holder then
      return holder
    end
  end
  if recorded then
    writeRecord(own.base, more.name, more.write, more.value, '', now)
  end
end

local refused, skip, seen = {}, {}, {}
for i, state in ipairs(statesOf(own, ids)) do
  local repeated = state or seen[ids[i]]
  local reason = rest[i] and admit(ids[i], rest[i], repeated)
  if reason then
    refused[#refused + 1], refused[#refused + 2] = i - 1, reason
  end
  skip[i], seen[ids[i]] = (repeated or reason) and true or nil, repeated or not reason
end

at = 4
while ARGV[at] do
  local op
  op, at = readRows(at)
  op.skip = skip
  dispatch(own, op)
end
if ARGV[2] ~= '' then
  trim(own, ARGV[2])
end
return {finish(), refused}
