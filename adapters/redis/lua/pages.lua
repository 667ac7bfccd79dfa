-- Tasks are numbered in the order of their push, and listed by pages: each is a list of
-- the ids with consecutive numbers. For each status, a sorted set has the pages that may
-- hold a task of it. So no task is in a sorted set for the sake of listing.

local PAGE = 128

-- number gives the tasks from ids[first] on their numbers, as far as the page has room.
-- It returns the page, and the last position that it has dealt with.
local function number(q, ids, first, last)
  local seq = q.meta.seq
  local offset = seq % PAGE
  local page = (seq - offset) / PAGE
  local name = ('%d'):format(page)
  last = math.min(last, first + PAGE - offset - 1)
  call('RPUSH', q.base .. 'page:' .. name, unpack(ids, first, last))
  if offset == 0 then
    call('ZADD', q.base .. 'pages', name, name)
    call('ZADD', q.base .. 'pages:waiting', name, name)
  end
  q.meta.seq = seq + last - first + 1
  return page, last
end
