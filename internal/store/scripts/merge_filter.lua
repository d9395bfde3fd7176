-- Adds part of a node's filter to the server's.
-- More ARGV: its earliest and latest time, the offset of the part, and its bytes.
local earliest, latest = tonumber(ARGV[6]), tonumber(ARGV[7])
local offset, theirs = tonumber(ARGV[8]), ARGV[9]
local filter = filter_for(latest)
if latest < now - retention or filter.ones >= most_ones then return {} end

widen(filter, earliest, latest)
local last = offset + #theirs - 1
local ours = redis.call('GETRANGE', filter.key, offset, last)
local merged = {}
for i = 1, #theirs do
  merged[i] = string.char(bit.bor(string.byte(theirs, i), string.byte(ours, i) or 0))
end
local ones_before = 0
if #ours > 0 then ones_before = redis.call('BITCOUNT', filter.key, offset, last) end
redis.call('SETRANGE', filter.key, offset, table.concat(merged))
filter.ones = filter.ones - ones_before + redis.call('BITCOUNT', filter.key, offset, last)
write_filter(filter)
return {}
