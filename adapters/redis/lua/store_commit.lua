-- Applies transactions, and returns for each 1, or 0 after a conflict.
--
-- ARGV: for each transaction its partition's prefix and the number of its writes,
-- then for each write a name, a header and a value.

-- Versions follow the clock, so none comes twice even if a failover loses writes.
local clock = math.max(tonumber(meta[2]) or 0, now)

local applied, start = {}, 1
while ARGV[start] do
  local prefix, first, last = ARGV[start], start + 2, start + 1 + 3 * ARGV[start + 1]
  local indexes, ok = {}, true
  for at = first, last, 3 do
    if ok then
      ok, indexes[at] = expects(prefix, ARGV[at], ARGV[at + 1])
    end
  end
  if ok then
    clock = clock + 1
    for at = first, last, 3 do
      writeRecord(prefix, ARGV[at], ARGV[at + 1], ARGV[at + 2], indexes[at], clock)
    end
  end
  applied[#applied + 1], start = ok and 1 or 0, last + 1
end
call('HSET', META, 'version', VERSION, 'clock', clock)
return applied
