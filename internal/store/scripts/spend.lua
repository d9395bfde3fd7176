-- KEYS: the set that holds each budget.
-- ARGV: now ('' for the server's clock) and room; then member, interval and
-- capacity for each budget. Times are microseconds. See Rate.
local now, room = tonumber(ARGV[1]), tonumber(ARGV[2])
if not now then
  local clock = redis.call('TIME')
  now = clock[1] * 1e6 + clock[2]
end

local full_at, longest, index = {}, 0, 0
for i, key in ipairs(KEYS) do
  local stored, empty = tonumber(redis.call('ZSCORE', key, ARGV[3 * i])) or now, now + ARGV[3 * i + 2]
  if stored > empty then -- the clock has stepped back, and a budget owes at most its size
    stored = empty
    redis.call('ZADD', key, stored, ARGV[3 * i])
  end
  full_at[i] = math.max(stored, now) + ARGV[3 * i + 1]
  local wait = full_at[i] - now - ARGV[3 * i + 2]
  if wait > longest then longest, index = wait, i - 1 end
end
if longest == 0 then
  for i, key in ipairs(KEYS) do
    expire(key, now)
    add(key, full_at[i], ARGV[3 * i], room)
    keep(key, (full_at[i] - now) / 1000)
  end
end
return {longest, index}
