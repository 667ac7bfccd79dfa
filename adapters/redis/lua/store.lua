-- Every script of the store starts with this file. Times are microseconds on the
-- server's clock.
--
-- A record is a string under its shard's prefix, "record:" and its name. An index
-- is a sorted set of such names by due time, one in each shard.

local call, META = redis.call, KEYS[2]

local VERSION = '1'
local RECORD = '>dI4c0' -- version and index; the value follows

local time = call('TIME')
local now = time[1] * 1e6 + time[2]

local meta = call('HMGET', META, 'version', 'clock')
if meta[1] and meta[1] ~= VERSION then
  return redis.error_reply('SLMQVERSION ' .. meta[1])
end
