-- Which scopes a task counts in, and in which lanes it may be held back.

-- The worker's rules, as limits.go encodes them. The script that follows sets them.
local rules

-- scopeOf returns a task's scope under a rule, unless nothing limits the task there.
local function scopeOf(rule, key)
  local limit = rule.keys[key] or rule
  if limit.running > 0 or limit.starts > 0 then
    local scope = scopeNamed((limit ~= rule or rule.perKey) and rule.name .. '\n' .. key or rule.name)
    scope.limit = limit
    return scope
  end
end

local function isWhole()
  return rules.queue and rules.queue.whole
end

-- lanesOf returns the lane of tasks with these scopes, and the one that they share with other
-- tasks if the job's limit holds them back whatever their keys. An empty name is no scope.
local function lanesOf(profile, queueScopeName, jobScopeName)
  local shared = profile .. '\t' .. jobScopeName .. '\t'
  return isWhole() and shared or shared .. queueScopeName, shared
end

local function lanesOfGate(g)
  return lanesOf(g.profile, g.queue and g.queue.name or '', g.job and g.job.name or '')
end

-- gatesOf takes what describe of lanes.lua returns. A task's gate has the scopes that it needs
-- room in, and its party: the tasks that take turns with others at a scope.
local function gatesOf(queue, tasks)
  local gates, queueRule, profile, job, key, party, jobRule, gate = {}, rules.queue, nil, nil, nil, nil, nil, nil
  for i = 3, #tasks, 3 do
    if tasks[i - 2] ~= profile or tasks[i - 1] ~= job then
      profile, job, key = tasks[i - 2], tasks[i - 1], nil
      party, jobRule = queue .. '\n' .. profile, rules.jobs[job]
    end
    if tasks[i] ~= key then
      key = tasks[i]
      gate = {profile = profile, party = party, queue = queueRule and scopeOf(queueRule, key), job = jobRule and scopeOf(jobRule, key)}
      if gate.queue and jobRule and not queueRule.whole then
        gate.party = party .. '\n' .. jobRule.name
      end
    end
    gates[i / 3] = gate
  end
  return gates
end
