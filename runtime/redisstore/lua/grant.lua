-- Grants write locks on free keys, and returns early if that is all there is to do.
-- Follows locks.lua and clock.lua.

local RESERVED = 16          -- tokens that a grant may use after its first
local FENCE_TTL = '3600000'  -- ms; after that the clock alone is ahead of old tokens

local reserve = flags ~= '' and string.find(flags, 's')

if uncontended and done == releases then
  local taken, request, lease, holder = n > 1 and {}, nil, nil, nil
  for i = releases + 1, n do
    local lock = KEYS[i]
    if ARGV[requests + 2 * i] ~= request then
      request = ARGV[requests + 2 * i]
      lease, holder = string.match(request, '^w (%d+)( .*)')
      holder = lease and 'v1 ' .. micros .. ' ' .. ARGV[3] .. holder
    end
    if not lease or taken and taken[lock] then
      break
    end
    call('HSET', lock, ARGV[5 + i], holder)
    call('PEXPIRE', lock, lease)
    done = i
    if taken then
      taken[lock] = true
    end
  end
  if done == n then
    -- The clock is nearly always ahead of the counter, and then one command is enough.
    local token = math.max((call('SET', fence_key, micros, 'PX', FENCE_TTL, 'GET') or 0) + 1, now_us)
    if reserve or token > now_us then
      call('SET', fence_key, string.format('%d', reserve and token + RESERVED or token), 'PX', FENCE_TTL)
    end
    return token
  end
end

