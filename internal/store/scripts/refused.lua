-- More ARGV: for each page, its number, and the earliest and latest time at
-- which this node may have first refused it.
-- Returns when any node first refused each page, or -1 where another node has
-- served it since.

-- Moves the oldest record to a filter.
local function overflow()
  local oldest = redis.call('ZPOPMIN', refused)
  local page, since = oldest[1], tonumber(oldest[2])
  local filter = filter_for(since)
  if since < now - retention or filter.ones >= most_ones then return end
  widen(filter, since, since)
  for _, place in ipairs(bits_of(page)) do
    filter.ones = filter.ones + 1 - redis.call('SETBIT', filter.key, place, 1)
  end
  write_filter(filter)
end

local function refuse(page, since, latest)
  local served_at = score(served, page) or -1
  if latest < now and latest <= served_at then return -1 end

  local known = score(refused, page)
  if known then
    since = math.min(since, known)
  else
    for _, filter in ipairs(filters) do
      if holds(filter, page) and served_at <= filter.latest then since = math.min(since, filter.earliest) end
    end
    -- Twice, so that a set which an earlier release left larger shrinks.
    for _ = 1, 2 do
      if redis.call('ZCARD', refused) >= room then overflow() end
    end
  end
  redis.call('ZADD', refused, since, page)
  return since
end

expire(refused, now - retention)
local result = {}
for i = 6, #ARGV, 3 do
  result[#result + 1] = refuse(ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2]))
end
keep(refused, retention)
return result
