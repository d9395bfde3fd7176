-- KEYS: refused pages, served pages.
-- ARGV: now, retention, room; then pairs of a page and when this node first
-- refused it. Milliseconds. Returns when any node first refused each page, or
-- -1 where another node has served it since.
local refused, served = KEYS[1], KEYS[2]
local now, retention, room = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
expire(refused, now - retention)

local result = {}
for i = 4, #ARGV, 2 do
  local page, since = ARGV[i], tonumber(ARGV[i + 1])
  local known = tonumber(redis.call('ZSCORE', refused, page))
  if since < now and since <= (tonumber(redis.call('ZSCORE', served, page)) or -1) then
    since = -1
  elseif known or redis.call('ZCARD', refused) < room then
    since = math.min(since, known or since)
    redis.call('ZADD', refused, since, page)
  end
  result[#result + 1] = since
end
keep(refused, retention)
return result
