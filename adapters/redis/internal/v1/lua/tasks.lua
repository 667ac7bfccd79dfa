#!lua flags=no-writes
-- Returns the id, state, body, lease, failures and push time of tasks that are set aside: of the
-- task ARGV[1] or, without one, of those pushed after ARGV[2], up to ARGV[3] tasks or ARGV[4] bytes.
local call, base = redis.call, KEYS[1] .. 'v1:'

local listed = {{id = ARGV[1]}}
if ARGV[1] == '' then
  listed = {}
  for _, list in ipairs({'live', 'pending', 'finished', 'failed'}) do
    local entries = call('ZRANGE', base .. list, '(' .. ARGV[2], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[3], 'WITHSCORES')
    for i = 1, #entries, 2 do
      listed[#listed + 1] = {id = entries[i], pushed = tonumber(entries[i + 1])}
    end
  end
  table.sort(listed, function(a, b)
    return a.pushed < b.pushed
  end)
end

local tasks, bytes = {}, 0
for i = 1, math.min(#listed, tonumber(ARGV[3])) do
  local id = listed[i].id
  local state = call('HGET', base .. 'states', id)
  if state and bytes < tonumber(ARGV[4]) then
    local body, failures = call('HGET', base .. 'bodies', id), call('HGET', base .. 'failures', id)
    local lease = call('HGET', base .. 'leases', id)
    tasks[#tasks + 1] = {id, state, body, lease, failures and cmsgpack.unpack(failures) or {}, listed[i].pushed}
    bytes = bytes + #state + #(body or '')
  end
end
return tasks
