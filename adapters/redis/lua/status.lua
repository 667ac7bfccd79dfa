-- statusOf returns the status that people see.
local function statusOf(task, lease)
  if lease then
    return 'running'
  elseif task.status == PENDING and task.due <= now then
    return 'waiting'
  end
  return ({'waiting', 'pending', 'finished', 'failed'})[task.status]
end
