-- Returns, for each shard, some names from an index that goes by key. All its
-- scores are the same, so the names decide the order.
--
-- ARGV: the index, the name to start after, whether to descend, how many, and
-- the shards' prefixes.

local index, after, max = ARGV[1], ARGV[2] ~= '' and '(' .. ARGV[2], ARGV[4]

local found = {}
for i = 5, #ARGV do
  local key = ARGV[i] .. 'index:' .. index
  if ARGV[3] == '1' then
    found[i - 4] = call('ZRANGE', key, after or '+', '-', 'BYLEX', 'REV', 'LIMIT', '0', max)
  else
    found[i - 4] = call('ZRANGE', key, after or '-', '+', 'BYLEX', 'LIMIT', '0', max)
  end
end
return found
