-- Restarts leases. Follows readers.lua and backup.lua.
--
-- KEYS   per claim: the lock, and for a reader its `readers` too. A writer names one
--        key only, so it can renew while its slot migrates. On a server that evicts,
--        `ends` and `holders` of backup.lua come last.
-- ARGV   1 "e" if the server evicts; per claim: "w" or "r", the owner, the lease in ms.
-- Reply  lines: "0", then per claim "o" (renewed) or "l" (lost).

local backup = ARGV[1] == 'e' and backup_in(KEYS[#KEYS - 1], KEYS[#KEYS])

-- restore puts back a holder whose key was evicted.
local function restore(lock, mode, owner)
  local vacant = call('EXISTS', lock) == 0 or mode == 'r' and has_field(lock, SHARED)
  if not (backup.take(lock, mode, owner) and vacant) then
    return false
  end
  call('HSET', lock, owner, 'restored')
  if mode == 'r' then
    call('HSET', lock, SHARED, 'v1')
  end
  return true
end

local replies, k = {'0'}, 1
for a = 2, #ARGV, 3 do
  local lock, readers, mode, owner, lease = KEYS[k], KEYS[k + 1], ARGV[a], ARGV[a + 1], ARGV[a + 2]
  local held = mode == 'w' and has_field(lock, owner) or mode == 'r' and is_reading(lock, readers, owner)
  held = held or backup and restore(lock, mode, owner)
  if held then
    call('PEXPIRE', lock, lease) -- first: a full server refuses a script whose first write adds data
    if mode == 'r' then
      set_reader_lease(lock, readers, owner, lease)
    end
    if backup then
      backup.add(lock, mode, owner, lease)
    end
  end
  replies[#replies + 1] = held and 'o' or 'l'
  k = k + (mode == 'r' and 2 or 1)
end
return table.concat(replies, '\n')
