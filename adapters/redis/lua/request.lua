-- What every exchange is asked, and what it answers.
--
-- ARGV: see signals.lua; the bounds of the history; the claim and its profiles; how many groups of settles
-- follow; for each its header and its ids; and then what the claim's own script reads.

-- The header of settles that are alike: the verb, their number, the token, the tally, the delay, the
-- progress, the error, the result, and whether a growth follows their ids.
local SETTLES = '>BI4c8c24ddI4c0I4c0B'

local REPLY_KIB = 8192 -- a reply ends with the task that takes it past this

-- Lua copies and hashes every string that it gets. Beyond this size that takes longer than a
-- round trip, so the client reads the large payloads itself.
local INLINE_KIB = 64

-- readClaim reads a claim's header, and its profiles from a text of their own. A claim that may fill
-- takes no task while more wait to move into key lines, since another script follows. For plain,
-- see exchange_short.lua.
local function readClaim(header, profiles)
  local token, max, length, waits, fair, mayFill, plain, digest = unpackFrom('>c8I4dBBBBI4c0', header)
  local claim = {
    token = token, max = max, lease = length, waits = waits == 1, fair = fair == 1, mayFill = mayFill == 1,
    plain = plain == 1, digest = digest,
  }
  local at = 1
  while at <= #profiles do
    local profile
    profile, at = unpackFrom('>I4c0', profiles, at)
    claim.profiles = claim.profiles or {}
    claim.profiles[profile] = true
  end
  return claim
end

local function isLeased(batch, token)
  return batch.place == RUNNING and batch.token == token
end

-- newReply returns what a claim hands out: the ids, each batch's state with its length, and the size.
-- A claim that has read just their bodies adds those too.
local function newReply()
  return {ids = {}, batches = {}, size = 0}
end

-- fitting returns how many of some tasks the reply has room for.
local function fitting(reply, states)
  local total, size = reply.size, 0
  for i, state in ipairs(states) do
    if state ~= states[i - 1] then
      size = unpackFrom('>I4', state, 14)
    end
    total = total + size
    if total >= REPLY_KIB then
      return i
    end
  end
  return #states
end

-- addToReply takes tasks with the state that they had before their lease.
local function addToReply(reply, ids, state)
  local all, n, batches, size = reply.ids, #reply.ids, reply.batches, unpackFrom('>I4', state, 14)
  for i = 1, #ids do
    all[n + i] = ids[i]
  end
  batches[#batches + 1], batches[#batches + 2] = state, #ids
  reply.size, reply.large = reply.size + size * #ids, reply.large or size > 1
end

-- handOutListed hands out the first n tasks of the list "line". They have one profile and none has failed, so it
-- need not decode their states. The caller counts them as running, and cuts them from the list.
local function handOutListed(q, ids, states, n, claim, reply)
  local ends, first = now + claim.lease, 1
  while first <= n do
    local last, stored = endOfBatch(states, first, n)
    local batchIDs = {unpack(ids, first, last)}
    addToReply(reply, batchIDs, states[first])
    setState(q, batchIDs, leasedState(states[first], claim.token, ends), stored)
    first = last + 1
  end
  write('SADD', q.base .. 'running', {unpack(ids, 1, n)})
  add(q.meta, 'line', -n)
  q.meta.expiry = math.min(q.meta.expiry or NEVER, ends)
end

-- answer returns what runExchange of exchange.go reads. Each list costs more than a command, so
-- an empty one is false. The payloads are true if the client is to read them.
local function answer(q, claim, reply, again, written, refused, more)
  local ids = reply.ids[1] and reply.ids or false
  local bodies = ids and (reply.bodies or bodiesOf(q, ids))
  local payloads = reply.large and (reply.size > INLINE_KIB or call('HMGET', q.base .. 'payloads', unpack(ids))) or false
  return {
    written, now, again, q.meta.paused and 1 or 0, claim.filling and 1 or 0, refused, ids, ids and reply.batches, bodies, payloads, more,
  }
end

local claim, reply = readClaim(ARGV[3], ARGV[4]), newReply()
