-- Reads an idempotency record or a ticket, and perhaps swaps it first. It is a
-- hash of FIELDS; the version of that layout is part of its name. The function
-- `locks`, which is locks.lua, takes or frees keys in the same step.
--
-- On a server that evicts keys with a TTL, a record has the field `expires` instead,
-- and an entry in a sorted set by which sweep.lua finds it.
--
-- KEYS   those of locks.lua, if any; that sorted set, if the server evicts; the record
-- ARGV   those of locks.lua, if any; "e" if the server evicts; the step: "read", "swap",
--        "acquire" (and swap) or (swap and) "release"; the attempt and state to replace;
--        keep in ms, 0 for ever; the new attempt and state; name; fingerprint; result.
--        An empty attempt and state stand for no record.
-- Reply  that of locks.lua, or "" if it did not run; the values of FIELDS, empty if
--        there is no record. After a swap the result is left out: the sender has it.

local FIELDS = {'attempt', 'state', 'updated', 'name', 'fingerprint', 'result'}
local key = KEYS[#KEYS]
local evicts, step, from_attempt, from_state, keep, attempt, state, name, fingerprint, result = unpack(ARGV, #ARGV - 9)

local found = call('HMGET', key, 'attempt', 'state', 'expires')
local absent = found[3] and found[3] - now() <= 0
if absent then
  found = {}
end
local function is_at(some_attempt, some_state)
  return (found[1] or '') == some_attempt and (found[2] or '') == some_state
end

local function write()
  -- A full server refuses a script whose first write adds data. It may still delete
  -- a record, and take the outcome of a running attempt.
  if state ~= '' and not (from_state == 'processing' and from_attempt == attempt) then
    call('HSET', key, 'state', state)
  end
  call('DEL', key)
  if state ~= '' then
    call('HSET', key, 'attempt', attempt, 'state', state, 'updated', string.format('%d', now()),
      'name', name, 'fingerprint', fingerprint, 'result', result)
  end
  if keep ~= '0' and state ~= '' and evicts == 'e' then
    local expires = string.format('%d', now() + keep)
    call('HSET', key, 'expires', expires)
    call('ZADD', KEYS[#KEYS - 1], expires, key)
  elseif keep ~= '0' then
    call('PEXPIRE', key, keep)
  end
end

local reply, count = '', #FIELDS
local repeated = state ~= '' and is_at(attempt, state) and not is_at(from_attempt, from_state)
if step ~= 'read' and (repeated or is_at(from_attempt, from_state)) then
  reply = step == 'acquire' and locks() or ''
  if string.find(reply, '\n[^g]') then
    -- Some key was not granted.
  elseif repeated then
    call('HSET', key, 'state', state) -- so that waiting for the replicas covers the first try
  else
    write()
    count, absent = count - 1, false
  end
  reply = step == 'release' and locks() or reply
end

local values = absent and {} or call('HMGET', key, unpack(FIELDS, 1, count))
for i = 1, count do
  values[i] = values[i] or ''
end
return {reply, unpack(values)}
