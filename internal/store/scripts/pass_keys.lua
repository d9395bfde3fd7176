-- KEYS: the keys that sign passes.
-- ARGV: now and room; then pairs of a key and when it may be forgotten. Milliseconds.
local keys = KEYS[1]
local now, room = tonumber(ARGV[1]), tonumber(ARGV[2])
for i = 3, #ARGV, 2 do
  local known = tonumber(redis.call('ZSCORE', keys, ARGV[i])) or 0
  local valid_until = math.max(known, tonumber(ARGV[i + 1]))
  redis.call('ZADD', keys, valid_until, ARGV[i])
  keep(keys, math.max(valid_until - now, 0))
end
expire(keys, now)
redis.call('ZREMRANGEBYRANK', keys, 0, -room - 1)
return {}
