-- Runs one of the store's scripts on a simulated clock, and keeps what it
-- publishes from being sent. The script takes the place of the word in capitals.
--
-- ARGV   the script's own, then the set that has the keys' expiries, then the time in us.
-- Reply  the script's own, then the channel and text of each message.

local real, expiries, micros = redis, ARGV[#ARGV - 1], tonumber(ARGV[#ARGV])
local ARGV = {unpack(ARGV, 1, #ARGV - 2)}
local millis = math.floor(micros / 1000)
local replies = {''}

for _, key in ipairs(real.call('ZRANGEBYSCORE', expiries, '-inf', millis - 1)) do
  real.call('DEL', key)
  real.call('ZREM', expiries, key)
end

local simulated = {}

function simulated.TIME()
  return {string.format('%d', micros / 1000000), string.format('%d', micros % 1000000)}
end

function simulated.PEXPIRE(key, ttl)
  return real.call('ZADD', expiries, millis + ttl, key)
end

function simulated.PTTL(key)
  return real.call('EXISTS', key) == 0 and -2 or real.call('ZSCORE', expiries, key) - millis
end

function simulated.SET(key, value, _, ttl, ...)
  simulated.PEXPIRE(key, ttl)
  return real.call('SET', key, value, ...)
end

function simulated.PUBLISH(channel, message)
  table.insert(replies, channel)
  table.insert(replies, message)
  return 1
end

local function intercept(invoke)
  return function(command, ...)
    if simulated[command] then
      return simulated[command](...)
    end
    return invoke(command, ...)
  end
end

local redis = {call = intercept(real.call), pcall = intercept(real.pcall)}
replies[1] = (function()
SCRIPT
end)()
return replies
