-- Acquires and releases a batch of keys. This part and grant.lua return early if no
-- operation meets a holder or a waiter. They define no functions, since Lua makes
-- each anew for every call. readers.lua, backup.lua and queue.lua follow for the rest.
-- docs/maintainers/handoff.md explains the protocol.
--
-- KEYS   the n locks; their n queues; the sender's epoch; the fencing counter; on
--        a server that evicts, `ends` and `holders` of backup.lua.
--        A queue's name plus "w", "r" or "y" names its waiters, readers and
--        yield. Any further keys are only there to be declared.
-- ARGV   1 flags: "c" cluster, "e" the server evicts, "j" Redisson, "m" store the
--        epoch, "s" reserve tokens;
--        2 the sender's epoch; 3 the sender's "pid host"; 4 n; 5 r
--        the n owners. The first r release a write lock; each of the others has
--        a request and a heartbeat. The request is "x" to remove any trace, or
--        "w LEASE NAME", "r LEASE NAME" or "p LEASE NAME permits=N" to acquire.
--        Heartbeat 0 leaves the queue. "+" does too, and is only tried if the
--        operation before it was granted.
-- skipped is nil, or the set of the operations that records.lua wants left out.
-- Reply  the fencing token of every grant in this call. It stands alone after an
--        early return, and is otherwise followed by a line per operation:
--          "g" granted     "b<ms>" busy for up to ms    "a" ask again
--          "o" released    "l" held nothing             "c<what>" not a lock

local flags, n, releases = ARGV[1], ARGV[4] + 0, ARGV[5] + 0
local epoch_key, fence_key = KEYS[2 * n + 1], KEYS[2 * n + 2]
local requests = 4 + n - 2 * releases -- operation i has ARGV[requests + 2 * i]

local done = 0 -- operations so far
local acquires = releases < n -- then the sender's epoch counts too: see `late` in queue.lua
local found = not skipped and (flags == '' or not string.find(flags, '[ejm]'))
  and call('EXISTS', unpack(KEYS, releases + 1, acquires and 2 * n + 1 or 2 * n))
local uncontended = found == 0 or found == 1 and acquires and (call('GET', epoch_key) or math.huge) - ARGV[2] <= 0
while uncontended and done < releases and redis.pcall('HDEL', KEYS[done + 1], ARGV[done + 6]) == 1 do
  done = done + 1
end
if done == n then
  return 0
end

