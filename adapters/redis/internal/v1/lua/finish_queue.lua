#!lua flags=allow-oom
-- Gives a queue of the version ARGV[1] version 2, and deletes its old keys. Returns 1 if it
-- has deleted a chunk of them, and is to be called again. The rest of ARGV names those set aside.
local call, base = redis.call, KEYS[1]
local record, old = call('HGET', KEYS[2], ''), call('HGET', base .. 'v1:states', '')
local queue = record and cmsgpack.unpack(record)
if not queue or queue.version ~= tonumber(ARGV[1]) then
  return 0
end

if old then
  old = cmsgpack.unpack(old)
  local deleted = 0
  for profile in pairs(old.waiting) do
    local heads = call('ZPOPMIN', base .. 'heads:' .. profile, 1000)
    for i = 1, #heads, 2 do
      deleted = deleted + 1
      call('UNLINK', base .. 'line:' .. profile .. '\n' .. heads[i]:sub(13))
    end
    if deleted >= 1000 then
      return 1
    end
  end
  for profile in pairs(old.delayed or {}) do
    call('UNLINK', base .. 'delayed:' .. profile)
  end
end
for _, name in ipairs({unpack(ARGV, 2)}) do
  call('UNLINK', base .. 'v1:' .. name)
end
queue.version = 2
call('HSET', KEYS[2], '', cmsgpack.pack(queue))
return 0
