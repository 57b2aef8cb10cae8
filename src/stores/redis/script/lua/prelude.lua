-- The script answers a batch of calls, of any limiters. script.ts puts it together from the files here, fills in the
-- constants, and says what its argument and its reply hold.
local call, tryCall, format, match, unpackAt = redis.call, redis.pcall, string.format, string.match, struct.unpack

-- Packed doubles, which unlike decimal text lose no digits.
local KEYS, packed = KEYS, ARGV[1]
local notAfterMs, newLife, plainCount, guardMs, readsPolicy, callAt = unpackAt('<ddddd', packed)

local time = call('TIME')
local clockMs = time[2] / 1000
clockMs = time[1] * 1000 + (clockMs - clockMs % 1)
-- This may have been sent before. The last key then holds its reply, under its `newLife`.
local commandId = newLife
if guardMs > 0 then
  local earlier = call('GET', KEYS[#KEYS])
  if earlier and unpackAt('<d', earlier) == commandId then return (cmsgpack.unpack(string.sub(earlier, 9))) end
end
-- The caller may have given up: the batch sat in a socket or in a client's queue.
if clockMs > notAfterMs then return { clockMs, LATE } end

-- With room for the first call's reply, so that a lone call need not grow the table.
local replies, keyAt, replyAt = { clockMs, 0, 0, 0, 0 }, 1, 3
