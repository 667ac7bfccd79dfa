-- A job that runs under a limit has a slot, which is returned once: when the job ends, or when its
-- lease runs out. The hash "slots" has those of each claim in one field, under the claim's token.
-- None runs out before the time in the string "expiry".

local SLOT = '>dI4c0I4c0I4c0I4c0' -- its end, the task's id and profile, the queue's scope, the job's
local SLOTS, EXPIRY = LIMITS .. 'slots', LIMITS .. 'expiry'

local newSlots = {}
local storedExpiry = tonumber(call('GET', EXPIRY)) or NEVER
local slotExpiry = storedExpiry

local function addSlot(claim, id, g)
  local queue, job = g.queue and g.queue.name or '', g.job and g.job.name or ''
  newSlots[#newSlots + 1] = pack(SLOT, now + claim.lease, #id, id, #g.profile, g.profile, #queue, queue, #job, job)
end

-- changeSlots goes through the slots of one claim. Changes has a new end for up to n of their ids,
-- and zero returns a slot. So does an end before the cutoff. If it is given a set, it adds the
-- lanes to it that may have room now. It tells whether it has returned any.
local function changeSlots(token, slots, changes, n, cutoff, lanes)
  local kept, at, returned = {}, 1, false
  while n > 0 and at <= #slots do
    local ends, id, profile, queue, job, after = unpackFrom(SLOT, slots, at)
    local changed = changes[id]
    if changed then
      n, ends = n - 1, changed
    end
    if ends > cutoff then
      kept[#kept + 1] = changed and pack('>d', ends) .. slots:sub(at + 8, after - 1) or slots:sub(at, after - 1)
      slotExpiry = ends < slotExpiry and ends or slotExpiry
    else
      returned = true
      if queue ~= '' then
        local scope = scopeNamed(queue)
        scope.running = scope.running - 1
      end
      if job ~= '' then
        local scope = scopeNamed(job)
        scope.running = scope.running - 1
      end
      if lanes then
        local lane, shared = lanesOf(profile, queue, job)
        lanes[lane], lanes[shared], lanes[lanesOf(profile, queue, '')] = true, true, true
      end
    end
    at = after
  end
  local rest = kept[1] and table.concat(kept) .. slots:sub(at) or slots:sub(at)
  if rest == '' then
    call('HDEL', SLOTS, token)
  elseif rest ~= slots then
    call('HSET', SLOTS, token, rest)
  end
  return returned
end

-- expireSlots reads every slot, but only about once in the length of a lease.
local function expireSlots()
  local all = call('HGETALL', SLOTS)
  slotExpiry = NEVER
  for i = 1, #all, 2 do
    if #scopes < 2 * CHUNK then
      changeSlots(all[i], all[i + 1], {}, math.huge, now)
    else
      slotExpiry = now -- the next script goes on
    end
  end
end

-- settleSlots comes before any usage is read. It reads ARGV from a position to the end: for each claim
-- its token with how many of its slots are renewed and how many end, and then their ids. It
-- tells whether any has ended.
local function settleSlots(at, length, lanes)
  local ended = false
  while ARGV[at] do
    local token, renewing, ending = unpackFrom('>c8I4I4', ARGV[at])
    local slots, changes = call('HGET', SLOTS, token), {}
    if slots then
      for i = 1, renewing + ending do
        changes[ARGV[at + i]] = i <= renewing and now + length or 0
      end
      ended = changeSlots(token, slots, changes, renewing + ending, 0, lanes) or ended
    end
    at = at + 1 + renewing + ending
  end
  if slotExpiry <= now then
    expireSlots()
  end
  return ended
end

-- writeSlots stores those that a claim has taken.
local function writeSlots(claim)
  if newSlots[1] then
    call('HSET', SLOTS, claim.token, table.concat(newSlots))
    slotExpiry = math.min(slotExpiry, now + claim.lease)
  end
  if slotExpiry ~= storedExpiry and slotExpiry == NEVER then
    call('DEL', EXPIRY)
  elseif slotExpiry ~= storedExpiry then
    call('SET', EXPIRY, slotExpiry)
  end
end
