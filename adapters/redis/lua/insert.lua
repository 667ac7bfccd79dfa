-- Adds insertions, each wholly or not at all.
--
-- ARGV: see signals.lua; the bounds of the history, or nothing unless these are outcomes;
-- the insertions; and then any number of times what readRows reads.
-- Returns what finish does, and then the position of each insertion that is refused, with
-- the id that holds its key or that it has replaced, or nothing if its record is not as expected.

-- For each insertion: its first id; its unique key with a period in ms; a record's name,
-- header and value; and its debounce text with the maximum delay.
local INSERTION = '>I4c0I4c0dI4c0I4c0I4c0I4c0d'

local ids, rest, at = {}, {}, 1
local debounces, maxDelays, texts = {}, {}, {}
while at <= #ARGV[3] do
  local id, key, period, name, write, value, debounce, maxDelay
  id, key, period, name, write, value, debounce, maxDelay, at = unpackFrom(INSERTION, ARGV[3], at)
  ids[#ids + 1] = id
  rest[#ids] = (key ~= '' or name ~= '') and {key = key, period = period, name = name, write = write, value = value}
  if debounce ~= '' then
    debounces[#ids], maxDelays[#ids], texts[#texts + 1] = debounce, maxDelay, debounce
  end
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
local debounced, superseded, replaceable, buried = {}, {}, findReplaceable(own, texts)
for i, state in ipairs(statesOf(own, ids)) do
  local repeated = state or seen[ids[i]]
  local reason = rest[i] and admit(ids[i], rest[i], repeated)
  local text = debounces[i]
  if repeated or reason then
    skip[i] = true
  elseif text and replaceable[text] then
    skip[i], reason = replaceable[text], replaceable[text]
  elseif text then
    replaceable[text], debounced[#debounced + 1], debounced[#debounced + 2] = ids[i], text, ids[i]
    superseded[#superseded + 1] = buried[text]
  end
  if reason then
    refused[#refused + 1], refused[#refused + 2] = i - 1, reason
  end
  seen[ids[i]] = repeated or not reason
end
if debounced[1] then
  call('HSET', own.base .. 'debounced', unpack(debounced))
  supersede(own, superseded)
end

at = 4
while ARGV[at] do
  local op
  op, at = readRows(at)
  op.skip = skip
  -- Only a tree that ends the call can exceed the budget, so no debounced row goes to the outbox.
  local replacing = dispatch(own, op)
  if replacing and replacing[1] then
    replace(own, replacing, skip, maxDelays)
  end
end
if ARGV[2] ~= '' then
  trim(own, ARGV[2])
end
return {finish(), refused}
