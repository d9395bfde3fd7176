-- The server's form of a refusalTable; refusals.go explains the model.
-- KEYS: refused pages, served pages, facts about the filters, the two filters.
-- ARGV: now, retention, room for records, bits in a filter, the most of those
-- that may be set; then each script's own. Times are milliseconds.
local refused, served, facts = KEYS[1], KEYS[2], KEYS[3]
local now, retention, room = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local filter_bits, most_ones = tonumber(ARGV[4]), tonumber(ARGV[5])

local function score(key, member)
  return tonumber(redis.call('ZSCORE', key, member))
end

-- A filter has no "latest" if it is empty, or if all of its pages are too old.
local function read_filter(n)
  local filter = {n = n, key = KEYS[4 + n], ones = 0}
  local latest = score(facts, n .. ':latest')
  if latest and latest >= now - retention then
    filter.latest = latest
    filter.earliest = score(facts, n .. ':earliest')
    filter.ones = score(facts, n .. ':ones')
  end
  return filter
end

local filters = {read_filter(0), read_filter(1)}

local function filter_for(since)
  return filters[math.floor(since / retention) % 2 + 1]
end

-- Makes a filter's range of times include another range. Call it before setting bits.
local function widen(filter, earliest, latest)
  if not filter.latest then redis.call('DEL', filter.key) end
  filter.earliest = math.min(filter.earliest or earliest, earliest)
  filter.latest = math.max(filter.latest or latest, latest)
end

local function write_filter(filter)
  local n = filter.n
  redis.call('ZADD', facts, filter.earliest, n .. ':earliest', filter.latest, n .. ':latest', filter.ones, n .. ':ones')
  keep(facts, retention)
  keep(filter.key, retention)
end

-- The same bits as filter.bitOf in Go. A page is a number in decimal.
local function bits_of(page)
  local first = tonumber(string.sub(page, -9))
  local step = (tonumber(string.sub(page, -18, -10)) or 0) + 1
  local bits = {}
  for n = 0, 3 do bits[n + 1] = (first + n * step) % filter_bits end
  return bits
end

local function holds(filter, page)
  if not filter.latest then return false end
  for _, place in ipairs(bits_of(page)) do
    if redis.call('GETBIT', filter.key, place) == 0 then return false end
  end
  return true
end

