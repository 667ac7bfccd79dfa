-- Returns, for each shard, the sizes of some indexes.
--
-- ARGV: the number of indexes, their names, and the shards' prefixes.

local n, found = tonumber(ARGV[1]), {}
for i = n + 2, #ARGV do
  local sizes = {}
  for j = 1, n do
    sizes[j] = call('ZCARD', ARGV[i] .. 'index:' .. ARGV[j + 1])
  end
  found[#found + 1] = sizes
end
return found
