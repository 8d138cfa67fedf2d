-- Replaces the replicaState of replicastate.go, unless another process has changed it.
--
-- KEYS   1 the state
-- ARGV   1 what it must hold; 2 what it is to hold. "" stands for no state.
-- Reply  1 if it was replaced, else 0.

if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then
  return 0
end
redis.call('DEL', KEYS[1]) -- a full server refuses a script whose first write adds data
if ARGV[2] ~= '' then
  redis.call('SET', KEYS[1], ARGV[2])
end
return 1
