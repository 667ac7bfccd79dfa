-- Retired tasks are kept in the order in which they retired: in the list "awaited" if
-- someone reads their outcome, else in "history", which alone has a length and a size.

-- drop deletes a chunk of a list's first tasks: those that ended by the cutoff, and as many
-- more as it takes to be rid of so many tasks and bytes. A tree counts as one task.
local function drop(q, place, cutoff, tasks, bytes)
  local endedAt, room, window = LISTS[place] .. 'At', CHUNK, math.max(tasks + 1, 16)
  while room > 0 do
    local ids, unfinished = front(q, place, math.min(window, CHUNK))
    if not ids[1] then
      q.meta[endedAt] = unfinished and q.meta[endedAt] or nil
      return
    end
    local cut, rest = 0, nil
    for _, batch in ipairs(load(q, ids)) do
      local n, each = #batch.ids, 1 + batch.counters.size
      local wanted = batch.at <= cutoff and n or math.max(tasks, math.ceil(bytes / weight(batch)))
      local going = math.min(n, wanted, math.ceil(room / each))
      if going > 0 then
        batch.ids = {unpack(batch.ids, 1, going)}
        lift(q, batch, true)
        erase(q, batch)
        cut, room, tasks, bytes = cut + going, room - going * each, tasks - going, bytes - going * weight(batch)
      end
      if going < n then
        rest = batch.at
        break
      end
    end
    cutFront(q, place, cut)
    if rest or not q.meta[LISTS[place]] then
      q.meta[endedAt] = rest
      return
    end
    window = 4 * window
  end
end

-- trim drops what is beyond the bounds of the history.
local function trim(q, bounds)
  local cutoff, awaitedCutoff, tasks, bytes = excessOf(q.meta, bounds)
  if cutoff then
    drop(q, HISTORY, cutoff, tasks, bytes)
  end
  if awaitedCutoff then
    drop(q, AWAITED, awaitedCutoff, 0, 0)
  end
end
