-- The operations of locks.lua that meet a holder or a queue. Follows locks.lua,
-- which describes the keys, arguments and reply, grant.lua, readers.lua and backup.lua.

local WAITER_TTL = 2500   -- ms that a waiter lasts after its heartbeat
local ABSENT, ENDLESS = -2, -1 -- answers of PTTL
local YIELD = 20          -- ms that a freed key is left to a Java waiter
local EPOCH_TTL = 300000  -- ms; longer than a request can be under way

local function flag(letter)
  return string.find(flags, letter, 1, true) ~= nil
end

local stored = call('MGET', fence_key, epoch_key)

-- A sender that has given up on a request moves to a new epoch, so that the
-- request takes nothing if it arrives after all.
local late = stored[2] and stored[2] - ARGV[2] > 0

-- One token serves the whole call: no key is granted, used and granted again within it.
local token, token_used = math.max((stored[1] or 0) + 1, now_us), done > releases

local redisson, backup = flag('j'), flag('e') and backup_in(KEYS[2 * n + 3], KEYS[2 * n + 4])

local function grant(lock, queue, owner, mode, lease, label)
  local holder = 'v1 ' .. micros .. ' ' .. label
  if mode == 'w' then
    call('HSET', lock, owner, holder)
    return call('PEXPIRE', lock, lease)
  end
  local readers = queue .. 'r'
  if call('HSET', lock, SHARED, 'v1') == 1 then
    call('DEL', readers)
  end
  -- Each new reader removes up to two expired ones, so that they cannot pile up.
  for _, dead in ipairs(call('ZRANGEBYSCORE', readers, '-inf', now, 'LIMIT', 0, 2)) do
    call('ZREM', readers, dead)
    call('HDEL', lock, dead)
  end
  call('HSET', lock, owner, holder)
  set_reader_lease(lock, readers, owner, lease)
end

-- limit_of is how many readers keep a claim out. A reader has no limit.
local function limit_of(mode, label)
  return mode == 'w' and 1 or mode == 'p' and tonumber(string.match(label, '%d+$'))
end

local function admits(lock, queue, mode, owner, label)
  local limit, open = limit_of(mode, label), nil
  if call('EXISTS', lock) == 1 then
    open = mode ~= 'w' and has_field(lock, SHARED) and not (limit and has_readers(queue .. 'r', limit))
  else
    open = not redisson or call('EXISTS', queue .. 'y') == 0
  end
  return open and not (backup and backup.has_rivals(lock, owner, limit))
end

-- The queue. A server without pub/sub still grants; its waiters poll.

local function publish(channel, message)
  return tonumber(redis.pcall(flag('c') and 'SPUBLISH' or 'PUBLISH', channel, message)) or 0
end

-- A token of 0 only tells the waiter to ask again.
local function notify(owner, heartbeat, with_token)
  local process, serial = string.match(owner, '^(.*):(.*)$')
  local scope = string.sub(fence_key, 1, -#'fence' - 1)
  publish(scope .. 'wake:' .. process, string.format('%s %s %d', serial, heartbeat, with_token))
end

local function dequeue(queue, owner)
  return call('ZREM', queue, owner) == 1 and call('HDEL', queue .. 'w', owner) == 1
end

local steps = 128 -- of serve, beyond two per operation, so that a call stays short

-- serve grants the key to the waiters ahead of `me`, as far as it admits them.
-- It returns true if nobody is left ahead, and nil if it ran out of steps.
local function serve(lock, queue, me)
  steps = steps + 2
  while steps > 0 do
    steps = steps - 1
    local head = call('ZRANGE', queue, 0, 0)[1]
    if not head or head == me then
      return true
    end
    local mode, expires, lease, heartbeat, label =
      string.match(call('HGET', queue .. 'w', head) or '', '^(%a) (%d+) (%d+) (%d+) (.*)$')
    local left = (expires or 0) - now
    if left <= 0 then
      dequeue(queue, head)
    elseif not admits(lock, queue, mode, head, label) then
      return false
    elseif redisson then
      notify(head, heartbeat, 0)
      return false
    else
      -- The waiter may be dead, so the grant lasts no longer than its place would have.
      dequeue(queue, head)
      grant(lock, queue, head, mode, math.min(left, tonumber(lease)), label)
      notify(head, heartbeat, token)
      if mode == 'w' then
        reserve, token_used = true, true
        return false
      end
    end
  end
end

-- wake_java announces a free key as Redisson does. Go's waiters listen there
-- too, and on a second channel, so the difference counts Java's.
local function wake_java(lock, queue)
  local name = string.find(lock, '{', 1, true) and lock or '{' .. lock .. '}'
  if publish('redisson_lock__channel:' .. name, '0') > publish(queue .. 'g', '') then
    call('SET', queue .. 'y', '', 'PX', YIELD)
  end
end

-- The operations.

-- With any_trace, the owner may also be a reader or a waiter.
local function release(lock, queue, owner, any_trace)
  local held = redis.pcall('HDEL', lock, owner)
  if type(held) == 'table' and not string.find(held.err, 'WRONGTYPE', 1, true) then
    call('HDEL', lock, owner) -- raises the error
  end
  if any_trace then
    dequeue(queue, owner)
    if held == 1 and has_field(lock, SHARED) then
      call('ZREM', queue .. 'r', owner)
      expire_with_last_reader(lock, queue .. 'r')
    end
  end
  local evicted = backup and (backup.take(lock, 'w', owner) or any_trace and backup.take(lock, 'r', owner))
  if redisson and held == 1 and call('EXISTS', lock) == 0 then
    wake_java(lock, queue)
  end
  serve(lock, queue)
  return (held == 1 or evicted) and 'o' or 'l'
end

local function acquire(lock, queue, mode, owner, lease, heartbeat, label)
  if late then
    return 'a'
  end
  local busy_for = call('PTTL', lock)
  if busy_for == ABSENT and not redisson and not backup and call('EXISTS', queue) == 0 then
    grant(lock, queue, owner, mode, lease, label)
    return 'g'
  end
  local mine = redis.pcall('HEXISTS', lock, owner)
  if type(mine) == 'table' then
    return 'ca ' .. call('TYPE', lock).ok
  end
  -- After an eviction, a script may hand over a key that has its holders already.
  if mine == 1 and backup and not backup.has(lock, mode, owner) and backup.has_rivals(lock, owner, limit_of(mode, label)) then
    release(lock, queue, owner, true)
    mine, busy_for = 0, call('PTTL', lock)
  end
  -- The key was handed over, or this request is a repeat.
  if mine == 1 and mode == 'w' then
    call('PEXPIRE', lock, lease)
    return 'g'
  end

  -- A writer has nothing to gain from the queue while the key is held.
  if mode ~= 'w' or busy_for == ABSENT then
    local reading = mine == 1 and is_reading(lock, queue .. 'r', owner)
    local first = reading or serve(lock, queue, owner)
    if first == nil then
      return 'a'
    end
    if reading or first and admits(lock, queue, mode, owner, label) then
      grant(lock, queue, owner, mode, lease, label) -- first, so that a full server refuses the script
      dequeue(queue, owner)
      if mode ~= 'w' then
        serve(lock, queue)
      end
      return 'g'
    end
    busy_for = call('PTTL', lock)
  end

  if busy_for == ENDLESS then
    return 'ca hash that never expires'
  elseif redisson and busy_for >= 0 then
    call('DEL', queue .. 'y') -- Java has had its turn
  elseif redisson then
    busy_for = call('PTTL', queue .. 'y')
  end
  if heartbeat ~= '0' then
    call('ZADD', queue, 'NX', micros, owner)
    call('HSET', queue .. 'w', owner, string.format('%s %d %s %s ', mode, now + WAITER_TTL, lease, heartbeat) .. label)
    call('PEXPIRE', queue, WAITER_TTL)
    call('PEXPIRE', queue .. 'w', WAITER_TTL)
  elseif call('ZSCORE', queue, owner) then -- a read, since after any write a full server lets the script add data
    dequeue(queue, owner)
    serve(lock, queue) -- it may have held readers back
  end
  return string.format('b%d', busy_for)
end

local replies = {}
for i = 1, n do
  local lock, queue, owner = KEYS[i], KEYS[n + i], ARGV[5 + i]
  local request, heartbeat = ARGV[requests + 2 * i], ARGV[requests + 2 * i + 1]
  if i <= done then
    replies[i] = i <= releases and 'o' or 'g'
  elseif skipped and skipped[i] then
    replies[i] = 'l'
  elseif i <= releases or request == 'x' then
    replies[i] = release(lock, queue, owner, i > releases)
  elseif heartbeat == '+' and replies[i - 1] ~= 'g' then
    replies[i] = replies[i - 1]
  else
    local mode, lease, name = string.match(request, '^(%a) (%d+)( .*)')
    replies[i] = acquire(lock, queue, mode, owner, lease, heartbeat == '+' and '0' or heartbeat, ARGV[3] .. name)
    token_used = token_used or replies[i] == 'g'
    if backup and replies[i] == 'g' then
      backup.add(lock, mode, owner, lease) -- a key that was handed over counts only from here
    end
  end
end

-- After the releases: a full server refuses a script whose first write adds data.
if flag('m') and not late then
  call('SET', epoch_key, ARGV[2], 'PX', EPOCH_TTL)
end

if token_used then
  local last = string.format('%d', reserve and token + RESERVED or token)
  if backup then
    call('SET', fence_key, last)
  else
    call('SET', fence_key, last, 'PX', FENCE_TTL)
  end
end

return string.format('%d\n', token) .. table.concat(replies, '\n')
