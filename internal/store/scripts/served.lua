-- KEYS: refused pages, served pages.
-- ARGV: now, retention, room, page. Milliseconds.
-- The note that a page was served tells other nodes to drop their own records.
local refused, served = KEYS[1], KEYS[2]
local now, retention, room, page = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
if redis.call('ZREM', refused, page) == 1 then
  expire(served, now - retention)
  add(served, now, page, room)
  keep(served, retention)
end
return {}
