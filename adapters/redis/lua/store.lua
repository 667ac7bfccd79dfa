-- Every script of the store's records starts with this file. Times are microseconds on
-- the server's clock.

local call, META = redis.call, KEYS[2]

local VERSION = '2'

local time = call('TIME')
local now = time[1] * 1e6 + time[2]

local meta = call('HMGET', META, 'version', 'clock')
if meta[1] and meta[1] ~= VERSION then
  return redis.error_reply('SLMQVERSION ' .. meta[1])
end
