-- Acquires and releases a batch of keys. This part has the steps of a write grant,
-- and returns early if no operation meets anybody. readers.lua, guard.lua and
-- queue.lua follow for the rest. docs/handoff.md explains the protocol.
--
-- KEYS   the n locks; their n queues; the sender's epoch; the fencing counter; on
--        a server that evicts, `ends` and `holders` of guard.lua.
--        A queue's name plus "w", "r" or "y" names its waiters, readers and
--        yield. These may follow, only to be declared.
-- ARGV   1 flags: "c" cluster, "e" the server evicts, "j" Redisson, "m" store the
--        epoch, "s" reserve tokens;
--        2 the sender's epoch; 3 the sender's "pid host"; 4 n; 5 r
--        the n owners. The first r release a write lock; each of the others has
--        a request and a heartbeat. The request is "x" to remove any trace, or
--        "w LEASE NAME", "r LEASE NAME" or "p LEASE NAME permits=N" to acquire.
--        Heartbeat 0 leaves the queue. "+" does too, and is only tried if the
--        operation before it was granted.
-- skipped is nil, or the set of the operations that records.lua wants left out.
-- Reply  the fencing token of every grant in this call. It stands alone if this
--        part did it all, and is otherwise followed by a line per operation:
--          "g" granted     "b<ms>" busy for up to ms    "a" ask again
--          "o" released    "l" held nothing             "c<what>" not a lock

local flags, n, releases = ARGV[1], ARGV[4] + 0, ARGV[5] + 0
local epoch_key, fence_key = KEYS[2 * n + 1], KEYS[2 * n + 2]
local requests = 4 + n - 2 * releases -- operation i has ARGV[requests + 2 * i]

local function flag(letters)
  return flags ~= '' and string.find(flags, '[' .. letters .. ']') ~= nil
end

local done = 0 -- operations so far
local uncontended = not skipped and not flag('ejm') and call('EXISTS', unpack(KEYS, releases + 1, 2 * n)) == 0
while uncontended and done < releases and redis.pcall('HDEL', KEYS[done + 1], ARGV[done + 6]) == 1 do
  done = done + 1
end
if done == n then
  return 0
end

local RESERVED = 16          -- tokens that a grant may use after its first
local FENCE_TTL = '3600000'  -- ms; after that the clock alone is ahead of old tokens
local fence, epoch = unpack(call('MGET', fence_key, epoch_key))

-- A sender that has given up on a request moves to a new epoch, so that the
-- request takes nothing if it arrives after all.
local late = epoch and epoch - ARGV[2] > 0

-- One token serves the whole call: no key is granted, used and granted again within it.
local token, reserve, since = nil, flag('s'), nil
local function draw_token()
  token = token or math.max((fence or 0) + 1, now_us())
  return token
end

local function store_token()
  local last = token and string.format('%d', reserve and token + RESERVED or token)
  if last and flag('e') then
    call('SET', fence_key, last)
  elseif last then
    call('SET', fence_key, last, 'PX', FENCE_TTL)
  end
  return token or 0
end

local function holder_of(label)
  since = since or string.format('v1 %d ', now_us())
  return since .. label
end

local function grant_write(lock, owner, lease, holder)
  call('HSET', lock, owner, holder)
  call('PEXPIRE', lock, lease)
end

if uncontended and done == releases and not late then
  local taken, request, lease, holder = {}, nil, nil, nil
  for i = releases + 1, n do
    local lock = KEYS[i]
    if ARGV[requests + 2 * i] ~= request then
      request = ARGV[requests + 2 * i]
      lease, holder = string.match(request, '^w (%d+)( .*)')
      holder = lease and holder_of(ARGV[3] .. holder)
    end
    if not lease or taken[lock] then
      break
    end
    grant_write(lock, ARGV[5 + i], lease, holder)
    done, taken[lock] = i, true
  end
  if done > releases then
    draw_token()
  end
  if done == n then
    return store_token()
  end
end
