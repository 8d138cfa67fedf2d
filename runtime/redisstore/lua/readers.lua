-- A read lock is the lock's hash with a field per reader and one that marks it.
-- The holder of a permit is a reader that was let in under a limit.
-- The sorted set `readers` has the end of each reader's lease, in ms. Both keys
-- expire with the last of these.

local SHARED = '~lockgen1:read' -- the field that marks a read lock

-- has_field is false for a key that is not a hash, which must not fail a batch.
local function has_field(lock, field)
  return redis.pcall('HEXISTS', lock, field) == 1
end

local function is_reading(lock, readers, owner)
  return has_field(lock, owner) and tonumber(call('ZSCORE', readers, owner) or 0) > now
end

local function has_readers(readers, count)
  return tonumber(call('ZRANGE', readers, -count, -count, 'WITHSCORES')[2] or 0) > now
end

local function expire_with_last_reader(lock, readers)
  local left = (call('ZRANGE', readers, -1, -1, 'WITHSCORES')[2] or 0) - now
  if left > 0 then
    call('PEXPIRE', lock, left)
    call('PEXPIRE', readers, left)
  else
    call('DEL', lock, readers)
  end
end

local function set_reader_lease(lock, readers, owner, lease)
  call('ZADD', readers, now + lease, owner)
  expire_with_last_reader(lock, readers)
end
