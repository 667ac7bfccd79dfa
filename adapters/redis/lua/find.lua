-- Returns the status, id, state, lease and body of the task ARGV[1], then its
-- failures; or nothing.

open(call('HGET', STATES, SELF))
local task = load(ARGV[1])
if not task then
  return {}
end
local lease, failures = call('HGET', LEASES, task.id), call('HGET', FAILURES, task.id)
return {
  {statusOf(task, lease), task.id, encode(task), lease, call('HGET', BODIES, task.id)},
  failures and cmsgpack.unpack(failures) or {},
}
