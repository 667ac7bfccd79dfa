#!lua flags=no-writes
-- Returns the value of each key in ARGV, with the Unix millisecond at which it expires.
local records = {}
for i, key in ipairs(ARGV) do
  records[i] = {redis.call('GET', key), redis.call('PEXPIRETIME', key)}
end
return records
