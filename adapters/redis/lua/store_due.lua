-- Returns the earliest records of an index, each as its due time, name and
-- record; and 1 if it has to be asked again, having met some that expired.
--
-- ARGV: the index, how far to look ahead, how many, and the shards' prefixes.

local index, limit, max = ARGV[1], now + ARGV[2], tonumber(ARGV[3])

local entries = {}
for i = 4, #ARGV do
  local found = call('ZRANGE', ARGV[i] .. 'index:' .. index, '-inf', limit, 'BYSCORE', 'LIMIT', '0', max, 'WITHSCORES')
  for j = 1, #found, 2 do
    entries[#entries + 1] = {shard = ARGV[i], name = found[j], due = tonumber(found[j + 1])}
  end
end
table.sort(entries, function(a, b) return a.due < b.due end)

-- A record that expires leaves its entry behind, and may come back elsewhere.
local due, stale = {}, 0
for _, entry in ipairs(entries) do
  if #due == max then
    break
  end
  local record = call('GET', entry.shard .. 'record:' .. entry.name)
  if record and select(2, struct.unpack(RECORD, record)) == index then
    due[#due + 1] = {entry.due, entry.name, record}
  else
    call('ZREM', entry.shard .. 'index:' .. index, entry.name)
    stale = 1
  end
end
return {due, stale}
