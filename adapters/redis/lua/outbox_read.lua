-- Removes the entries of the outbox up to the number ARGV[1], which have been passed on.
-- Returns the number of the last entry, and the first few: each as its number, its queue
-- and its operation.

local q = openOwn()
local key, entries, weight, bytes = q.base .. 'outbox', {}, 0, 0
local passed, removed = tonumber(ARGV[1]), 0
while weight < CHUNK and bytes < 4 * 2 ^ 20 do
  local entry = call('LINDEX', key, #entries)
  if not entry then
    break
  end
  local number, entryWeight, queue, at = unpackFrom('>dI4I4c0', entry)
  if number <= passed then
    call('LPOP', key)
    removed = removed + 1
  else
    entries[#entries + 1], weight, bytes = {number, queue, entry:sub(at)}, weight + entryWeight, bytes + #entry
  end
end
if removed > 0 then
  q.meta.outbox = q.meta.outbox > removed and q.meta.outbox - removed or nil
  call('HSET', q.states, SELF, cmsgpack.pack(q.meta))
end
return {q.meta.sent or 0, entries}
