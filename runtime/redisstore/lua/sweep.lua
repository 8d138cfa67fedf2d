-- Deletes records that have expired, on a server where they have no TTL.
--
-- KEYS   the records; the sorted set of their expiries
-- ARGV   1 the server's time in ms
-- Reply  0

local expiries = KEYS[#KEYS]
for i = 1, #KEYS - 1 do
  -- The record may have been replaced since it was listed.
  local expires = tonumber(redis.call('HGET', KEYS[i], 'expires'))
  if not expires then
    redis.call('ZREM', expiries, KEYS[i])
  elseif expires <= tonumber(ARGV[1]) then
    redis.call('DEL', KEYS[i])
    redis.call('ZREM', expiries, KEYS[i])
  else
    redis.call('ZADD', expiries, expires, KEYS[i])
  end
end
return 0
