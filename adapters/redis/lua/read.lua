-- Returns the time, and the states and the bodies of the tasks in ARGV after the first. If
-- that is "1", it also returns their large payloads and their failures.

local q = openOwn()
local function column(hash)
  return call('HMGET', q.base .. hash, unpack(ARGV, 2))
end
local whole = ARGV[1] == '1'
return {now, column('states'), column('bodies'), whole and column('payloads') or {}, whole and column('failures') or {}}
