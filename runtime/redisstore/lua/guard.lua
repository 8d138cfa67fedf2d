-- Keeps a key from a second holder on a server that evicts keys with a TTL. A lock
-- needs its TTL, since Redisson waits without end for a key that has none. So each
-- holder also has an entry in two sorted sets without a TTL: `ends` has the end of
-- its lease in ms, and `holders` finds the entries of a lock by their common start.

local function entries_of(lock)
  return #lock .. ':' .. lock -- then "r" or "w", then the owner
end

local function drop_entry(ends, holders, entry)
  call('ZREM', ends, entry)
  call('ZREM', holders, entry)
end

local function entry_lasts(ends, entry)
  return tonumber(call('ZSCORE', ends, entry) or 0) > now()
end

local function add_entry(ends, holders, lock, mode, owner, lease)
  local entry = entries_of(lock) .. mode .. owner
  call('ZADD', ends, now() + lease + 1, entry)
  if call('ZADD', holders, 0, entry) == 1 then
    -- Each holder clears out more dead ones than it can become.
    for _, dead in ipairs(call('ZRANGEBYSCORE', ends, '-inf', now(), 'LIMIT', 0, 2)) do
      drop_entry(ends, holders, dead)
    end
  end
end

-- take_entry removes an owner's entry, and reports whether it was good.
local function take_entry(ends, holders, lock, mode, owner)
  local entry = entries_of(lock) .. mode .. owner
  local lasts = entry_lasts(ends, entry)
  drop_entry(ends, holders, entry)
  return lasts
end

-- has_rival reports whether another owner's entry keeps `owner` from the lock.
local function has_rival(ends, holders, lock, mode, owner)
  local start = entries_of(lock)
  local from = '[' .. start .. (mode == 'r' and 'w' or 'r')
  repeat
    local entry = call('ZRANGEBYLEX', holders, from, '(' .. start .. 'x', 'LIMIT', 0, 1)[1]
    if entry and entry ~= start .. mode .. owner and entry_lasts(ends, entry) then
      return true
    end
    from = entry and '(' .. entry
  until not entry
  return false
end
