-- Does operations from a queue's outbox, but for those that were done before.
--
-- ARGV: see signals.lua; the name of that queue; and pairs of a number and an operation.
-- Returns what finish does.

local received = own.base .. 'received'
local last = tonumber(call('HGET', received, ARGV[2])) or 0
for i = 3, #ARGV, 2 do
  if tonumber(ARGV[i]) > last then
    perform(own, cmsgpack.unpack(ARGV[i + 1]))
    call('HSET', received, ARGV[2], ARGV[i])
  end
end
return {finish()}
