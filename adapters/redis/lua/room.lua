-- Returns the name of each scope of some tasks, followed by how many more may start there. It writes nothing.
--
-- ARGV: the rules; and each task's profile, job and key.

rules = cjson.decode(ARGV[1])
local tasks = {}
for i = 2, #ARGV do
  tasks[i - 1] = ARGV[i]
end
gatesOf('', tasks)

-- Slots that have run out stay until the next claim.
for _, slots in ipairs(slotExpiry <= now and call('HVALS', SLOTS) or {}) do
  local at, ends, queue, job, _ = 1
  while at <= #slots do
    ends, _, _, queue, job, at = unpackFrom(SLOT, slots, at)
    for _, name in ipairs(ends <= now and {queue, job} or {}) do
      local scope = scopesByName[name]
      if scope then
        scope.running = scope.running - 1
      end
    end
  end
end

readUsages()
local reply = {}
for i, scope in ipairs(scopes) do
  reply[2 * i - 1], reply[2 * i] = scope.name, (room(scope, scope.turn))
end
return reply
