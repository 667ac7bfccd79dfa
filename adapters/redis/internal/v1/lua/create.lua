#!lua flags=allow-oom
-- Creates the strings that are missing. ARGV has each one's key, its value and the Unix millisecond at which it expires.
for i = 1, #ARGV, 3 do
  redis.call('SET', ARGV[i], ARGV[i + 1], 'NX', 'PXAT', ARGV[i + 2])
end
