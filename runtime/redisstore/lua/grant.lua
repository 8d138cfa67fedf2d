-- The steps of a write grant. Follows locks.lua and clock.lua, and returns early if
-- every key that is asked for is free.

local RESERVED = 16          -- tokens that a grant may use after its first
local FENCE_TTL = '3600000'  -- ms; after that the clock alone is ahead of old tokens
local stored = call('MGET', fence_key, epoch_key)

-- A sender that has given up on a request moves to a new epoch, so that the
-- request takes nothing if it arrives after all.
local late = stored[2] and stored[2] - ARGV[2] > 0

-- One token serves the whole call: no key is granted, used and granted again within it.
local token = math.max((stored[1] or 0) + 1, now_us)
local since = string.format('v1 %d ', now_us) -- starts a holder's value

local function grant_write(lock, owner, lease, holder)
  call('HSET', lock, owner, holder)
  call('PEXPIRE', lock, lease)
end

local reserve = flags ~= '' and string.find(flags, 's')
local function store_token(for_ever)
  local last = string.format('%d', reserve and token + RESERVED or token)
  if for_ever then
    return call('SET', fence_key, last)
  end
  call('SET', fence_key, last, 'PX', FENCE_TTL)
end

if uncontended and done == releases and not late then
  local taken, request, lease, holder = n > 1 and {}, nil, nil, nil
  for i = releases + 1, n do
    local lock = KEYS[i]
    if ARGV[requests + 2 * i] ~= request then
      request = ARGV[requests + 2 * i]
      lease, holder = string.match(request, '^w (%d+)( .*)')
      holder = lease and since .. ARGV[3] .. holder
    end
    if not lease or taken and taken[lock] then
      break
    end
    grant_write(lock, ARGV[5 + i], lease, holder)
    done = i
    if taken then
      taken[lock] = true
    end
  end
  if done == n then
    store_token()
    return token
  end
end

