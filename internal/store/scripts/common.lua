-- Every collection is a sorted set whose score says when a member stops
-- mattering. That gives Redis the same bounds and order of eviction as memory.

-- Removes a few members scored below limit. Each call adds fewer than it can remove.
local function expire(key, limit)
  local n = math.min(redis.call('ZCOUNT', key, '-inf', string.format('(%.0f', limit)), 64)
  if n > 0 then redis.call('ZREMRANGEBYRANK', key, 0, n - 1) end
end

-- Adds a member, in place of the lowest if the set is full.
local function add(key, score, member, room)
  if not redis.call('ZSCORE', key, member) and redis.call('ZCARD', key) >= room then
    redis.call('ZPOPMIN', key)
  end
  redis.call('ZADD', key, score, member)
end

-- Makes a key last at least so many more milliseconds.
local function keep(key, ms)
  ms = math.ceil(ms) + 60000
  if redis.call('PTTL', key) < ms then redis.call('PEXPIRE', key, ms) end
end
