-- The start of every script: the server's clock, read once for each call.

local call, KEYS, ARGV = redis.call, KEYS, ARGV

local micros
local function now_us()
  if not micros then
    local time = call('TIME')
    micros = time[1] * 1000000 + time[2]
  end
  return micros
end

local function now()
  return math.floor(now_us() / 1000)
end
