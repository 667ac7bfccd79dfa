-- Settling deliveries.

local RENEW, DONE, RELEASE, BURY = 0, 1, 2, 3 -- as in adapters.Verb; the last is Leave

local function recordFailure(q, batch, text)
  local MAX_FAILURES = 25
  local FAILURE = '>I4dI4c0' -- attempt, time, error
  if text == '' then
    return
  end
  batch.error = text
  for _, id in ipairs(batch.ids) do
    local failures, at, starts = call('HGET', q.base .. 'failures', id) or '', 1, {}
    while at <= #failures do
      starts[#starts + 1] = at
      at = select(4, unpackFrom(FAILURE, failures, at))
    end
    failures = failures:sub(starts[#starts - MAX_FAILURES + 2] or 1)
    call('HSET', q.base .. 'failures', id, failures .. pack(FAILURE, (unpackFrom(TALLY, batch.tally)), now, #text, text))
  end
end

-- settle applies the settles that ARGV has at a position. It adds the id and the present
-- state of each whose lease is gone to refused, and returns the next position.
local function settle(q, at, lease, refused)
  local verb, n, token, tally, delay, progress, failure, result, grows = unpackFrom(SETTLES, ARGV[at])
  local ids = {unpack(ARGV, at + 1, at + n)}
  local states = statesOf(q, ids)
  local after, accepted = at + n + 1, 0
  for _, batch in ipairs(group(ids, states, n)) do
    if isLeased(batch, token) then
      accepted = accepted + #batch.ids
      if verb == RENEW then
        batch.at, batch.progress = now + lease, progress
        q.meta.expiry = math.min(q.meta.expiry, batch.at)
        save(q, batch)
      else
        lift(q, batch)
        batch.tally, batch.progress = verb <= BURY and tally or batch.tally, 0
        if verb == DONE then
          succeed(batch, result)
        elseif verb == BURY then
          batch.place, batch.at = BURIED, now
        else
          batch.due = delay > 0 and now + delay or batch.due
          enqueue(q, batch)
        end
        if grows == 1 then
          after, grows = grow(q, batch, after), 0
        end
        recordFailure(q, batch, failure)
        put(q, batch)
      end
    end
  end
  for i = 1, accepted < n and n or 0 do
    if not (states[i] and isLeased(decode(states[i]), token)) then
      refused[#refused + 1] = {ids[i], token, states[i]}
    end
  end
  return grows == 1 and grow(q, nil, after) or after
end
