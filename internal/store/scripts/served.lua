-- More ARGV: the page.
-- The note that a page was served overrules the filters, and tells other nodes
-- to drop their own records.
local page = ARGV[6]
local had_record = redis.call('ZREM', refused, page) == 1
if had_record or holds(filters[1], page) or holds(filters[2], page) then
  expire(served, now - retention)
  add(served, now, page, room)
  keep(served, retention)
end
return {}
