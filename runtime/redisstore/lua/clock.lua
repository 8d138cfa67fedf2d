-- The server's clock: in us as digits and as a number, and in ms. A call reads it once.

local time = call('TIME')
local micros = time[1] .. (#time[2] == 6 and time[2] or string.format('%06d', time[2]))
local now_us = micros + 0
local now = (now_us - now_us % 1000) / 1000

