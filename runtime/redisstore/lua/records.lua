-- Reads idempotency records or tickets, and perhaps swaps them first. Each is a hash
-- of FIELDS; the version of that layout is part of its name. The function `locks`,
-- which is locks.lua, takes or frees their keys in the same step.
--
-- On a server that evicts keys with a TTL, a record has the field `expires` instead,
-- and an entry in a sorted set by which sweep.lua finds it.
--
-- KEYS   those of locks.lua, if any; that sorted set, if the server evicts; the
--        records, which all differ
-- ARGV   those of locks.lua, if any;
--        per record: how many of the operations of locks.lua are its own; the attempt
--        and state to replace; the new attempt and state; keep in ms, 0 for ever; name;
--        fingerprint; result. An empty attempt and state stand for no record;
--        "e" if the server evicts; the step: "read", "swap", "acquire" (and swap) or
--        (swap and) "release"; the number of records.
-- Reply  per record the time at which it was swapped, or else the values of FIELDS;
--        the reply of locks.lua, or "" if it did not run.

local FIELDS, WIDTH = {'attempt', 'state', 'updated', 'name', 'fingerprint', 'result'}, 9
local evicts, step, count = ARGV[#ARGV - 2] == 'e', ARGV[#ARGV - 1], ARGV[#ARGV] + 0
local keys, args = #KEYS - count, #ARGV - 3 - count * WIDTH -- how many come before the first record's

-- New records are the usual case, and one command can find that out for all of them.
local all_new = count > 1 and step ~= 'read' and ARGV[args + 3] == '' and call('EXISTS', unpack(KEYS, keys + 1)) == 0

-- plan_for returns what is to be done with a record, if anything.
local function plan_for(key, from_attempt, from_state, attempt, state)
  local has_attempt, has_state, exists = '', '', false
  if not all_new then
    local found = call('HMGET', key, 'attempt', 'state', 'expires')
    exists = found[2]
    if exists and not (found[3] and found[3] - now <= 0) then
      has_attempt, has_state = found[1] or '', found[2]
    end
  end
  if has_attempt == from_attempt and has_state == from_state then
    return exists and 'replace' or 'create'
  end
  return state ~= '' and has_attempt == attempt and has_state == state and 'repeat'
end

local updated = string.format('%d', now)
local function write(plan, key, from_attempt, from_state, attempt, state, keep, name, fingerprint, result)
  if plan == 'repeat' then
    -- A change that a full server allows, so that waiting for the replicas covers the first try.
    call('HDEL', key, 'state')
    call('HSET', key, 'state', state)
    return
  end
  -- A full server refuses a script whose first write adds data. It may still delete
  -- a record, and take the outcome of a running attempt.
  if plan == 'replace' and state ~= '' and not (from_state == 'processing' and from_attempt == attempt) then
    call('HSET', key, 'state', state)
  end
  if plan == 'replace' then
    call('DEL', key)
  end
  if state ~= '' then
    call('HSET', key, 'attempt', attempt, 'state', state, 'updated', updated, 'name', name, 'fingerprint', fingerprint, 'result', result)
  end
  if keep ~= '0' and state ~= '' and evicts then
    local expires = string.format('%d', now + keep)
    call('HSET', key, 'expires', expires)
    call('ZADD', KEYS[keys], expires, key)
  elseif keep ~= '0' then
    call('PEXPIRE', key, keep)
  end
  return updated
end

local function read(key)
  local values = call('HMGET', key, 'expires', unpack(FIELDS))
  local expires = table.remove(values, 1)
  for i = 1, #FIELDS do
    values[i] = not (expires and expires - now <= 0) and values[i] or ''
  end
  return values
end

local plans, wanted = {}, false
local record_of, skipped, ops = {}, nil, 0 -- the two tables go by operation of locks.lua
for i = 1, count do
  local at = args + (i - 1) * WIDTH + 1
  local plan = step ~= 'read' and plan_for(KEYS[keys + i], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4])
  plans[i], wanted = plan, wanted or plan
  for _ = 1, tonumber(ARGV[at]) do
    ops = ops + 1
    record_of[ops] = i
    if not plan then
      skipped = skipped or {}
      skipped[ops] = true
    end
  end
end

local of_locks = wanted and step == 'acquire' and locks(skipped) or ''
if type(of_locks) == 'string' then
  local op = 0
  for reply in string.gmatch(of_locks, '\n(.)') do
    op = op + 1
    plans[record_of[op]] = reply == 'g' and plans[record_of[op]]
  end
end

local replies = {}
for i = 1, count do
  local key, last = KEYS[keys + i], args + i * WIDTH
  replies[i] = plans[i] and write(plans[i], key, unpack(ARGV, last - WIDTH + 2, last)) or read(key)
end
replies[count + 1] = wanted and step == 'release' and locks(skipped) or of_locks
return replies
