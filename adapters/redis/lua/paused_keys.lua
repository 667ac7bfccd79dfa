-- Returns each paused key, followed by how long its pause goes on.

local pauses = call('ZRANGE', openOwn().base .. 'pauses', ('(%.0f'):format(now), '+inf', 'BYSCORE', 'WITHSCORES')
for i = 2, #pauses, 2 do
  pauses[i] = pauses[i] - now
end
return pauses
