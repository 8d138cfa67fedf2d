-- Keeps a key from a second holder on a server that evicts keys with a TTL. A lock
-- needs its TTL, since Redisson waits without end for a key that has none. So each
-- holder also has a backup entry in two sorted sets without a TTL: `ends` has the end
-- of its lease in ms, and `holders` finds the entries of a lock by their common start.

-- backup_in returns the functions on those sets. Other servers are spared making them.
local function backup_in(ends, holders)
  local backup = {}

  local function entries_of(lock)
    return #lock .. ':' .. lock
  end

  local function entry_of(lock, mode, owner)
    return entries_of(lock) .. (mode == 'w' and 'w' or 'r') .. owner
  end

  local function drop(entry)
    call('ZREM', ends, entry)
    call('ZREM', holders, entry)
  end

  local function lasts(entry)
    return tonumber(call('ZSCORE', ends, entry) or 0) > now
  end

  function backup.has(lock, mode, owner)
    return lasts(entry_of(lock, mode, owner))
  end

  function backup.add(lock, mode, owner, lease)
    local entry = entry_of(lock, mode, owner)
    call('ZADD', ends, now + lease + 1, entry)
    if call('ZADD', holders, 0, entry) == 1 then
      -- Each new entry removes up to two expired ones, so that they cannot pile up.
      for _, dead in ipairs(call('ZRANGEBYSCORE', ends, '-inf', now, 'LIMIT', 0, 2)) do
        drop(dead)
      end
    end
  end

  -- take removes an owner's entry, and reports whether its lease was still running.
  function backup.take(lock, mode, owner)
    local entry = entry_of(lock, mode, owner)
    local running = lasts(entry)
    drop(entry)
    return running
  end

  -- has_rivals reports whether the entries keep `owner` from the lock: that of a
  -- writer does, and so do those of `limit` others who share it.
  function backup.has_rivals(lock, owner, limit)
    local start = entries_of(lock)
    local entries = call('ZRANGEBYLEX', holders, '[' .. start .. (limit and 'r' or 'w'), '(' .. start .. 'x')
    for i = #entries, 1, -1 do -- writers first
      local writes = string.sub(entries[i], #start + 1, #start + 1) == 'w'
      if not writes and i < limit then
        return false -- too few are left
      elseif string.sub(entries[i], #start + 2) ~= owner and lasts(entries[i]) then
        if writes or limit == 1 then
          return true
        end
        limit = limit - 1
      end
    end
    return false
  end

  return backup
end

