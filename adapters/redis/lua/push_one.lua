-- push.lua for a single task. Its caller waits for it, so it makes no list, not even for the reply.
--
-- ARGV: as for push.lua, without the number of tasks.
-- Returns nothing if the task cannot join the list "line", or the id that holds its key. Else
-- it returns 1 if the queue is new, or 0.

local template, rank, profile, id, body, key = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local known = call('HMGET', KEYS[2], SELF, id)
local q = openOwn(known[1])
local meta = q.meta
if known[2] then
  return 0
elseif meta.line and (meta.rank ~= rank or meta.profile ~= profile) then
  return
end
local holder = key and call('SET', key, id, 'NX', 'GET')
if holder then
  return holder
end

call('HSET', q.base .. 'bodies', id, pack('>dd', meta.seq, now) .. body)
local page = number(q, ARGV, 4, 4)
call('RPUSH', q.base .. 'line', id)
meta.line, meta.rank, meta.profile = (meta.line or 0) + 1, rank, profile
wake(q)
call('HSET', q.states, SELF, cmsgpack.pack(meta), id, pack('>I4', page) .. template)
return known[1] and 0 or 1
