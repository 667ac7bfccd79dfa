-- Settling deliveries.

local RENEW, DONE, RELEASE, BURY = 0, 1, 2, 3 -- as in adapters.Verb; the last is Leave
local MAX_FAILURES = 25
local FAILURE = '>I4dI4c0' -- attempt, time, error

-- Settles that are alike: the verb, their number, the token, the tally, the delay, the
-- progress, the error, the result, and whether a growth follows their ids.
local SETTLES = '>BI4c8c16ddI4c0I4c0B'

local function recordFailure(q, run, text)
  if text == '' then
    return
  end
  run.error = text
  for _, id in ipairs(run.ids) do
    local failures, at, starts = call('HGET', q.base .. 'failures', id) or '', 1, {}
    while at <= #failures do
      starts[#starts + 1] = at
      at = select(4, unpackFrom(FAILURE, failures, at))
    end
    failures = failures:sub(starts[#starts - MAX_FAILURES + 2] or 1)
    call('HSET', q.base .. 'failures', id, failures .. pack(FAILURE, (unpackFrom(TALLY, run.tally)), now, #text, text))
  end
end

-- succeed records that the job of a lifted run has run.
local function succeed(run, result)
  run.place, run.progress, run.result = RAN, 1, result
  run.size = run.size + math.floor(#result / 1024 + 0.5)
end

-- settle applies the settles that ARGV has at a position. It adds the id and the present
-- state of each whose lease is gone to refused, and returns the next position.
local function settle(q, at, lease, refused)
  local verb, n, token, tally, delay, progress, failure, result, grows = unpackFrom(SETTLES, ARGV[at])
  local ids = {unpack(ARGV, at + 1, at + n)}
  local states, accepted = call('HMGET', q.states, unpack(ids)), {}
  local after = at + n + 1
  for _, run in ipairs(group(ids, states, n)) do
    if run.place == RUNNING and run.token == token then
      accepted[states[run.first]] = true
      if verb == RENEW then
        run.at, run.progress = now + lease, progress
        q.meta.expiry = math.min(q.meta.expiry, run.at)
        save(q, run)
      else
        lift(q, run)
        run.tally, run.progress = verb <= BURY and tally or run.tally, 0
        if verb == DONE then
          succeed(run, result)
        elseif verb == BURY then
          run.place, run.at = BURIED, now
        else
          run.due = delay > 0 and now + delay or run.due
          enqueue(q, run)
        end
        if grows == 1 then
          after, grows = grow(q, run, after), 0
        end
        recordFailure(q, run, failure)
        put(q, run)
      end
    end
  end
  for i = 1, n do
    if not accepted[states[i]] then
      refused[#refused + 1] = {ids[i], token, states[i]}
    end
  end
  return grows == 1 and grow(q, nil, after) or after
end
