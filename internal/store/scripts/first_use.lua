-- KEYS: the signer's nonces; for a discovered signer, also the set of those.
-- ARGV: now, nonce, until, room for nonces, room for signers. Milliseconds.
local nonces, signers = KEYS[1], KEYS[2]
local now, nonce, valid_until = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3])

if (tonumber(redis.call('ZSCORE', nonces, nonce)) or -1) >= now then return {0} end
if signers then
  expire(signers, now)
  local latest = tonumber(redis.call('ZSCORE', signers, nonces))
  if not latest and redis.call('ZCARD', signers) >= tonumber(ARGV[5]) then return {1} end
  redis.call('ZADD', signers, math.max(latest or 0, valid_until), nonces)
  keep(signers, valid_until - now)
end
expire(nonces, now)
add(nonces, valid_until, nonce, tonumber(ARGV[4]))
keep(nonces, valid_until - now)
return {1}
