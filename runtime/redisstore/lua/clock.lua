-- The server's clock, in us and in ms. A call reads it once.

local time = call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = (now_us - now_us % 1000) / 1000

