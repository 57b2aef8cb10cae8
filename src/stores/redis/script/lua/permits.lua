-- Concurrency. A hash: the field "head" is "writtenAt used sweepAt lastLapsesAt", and each grant has a field, named by
-- the caller in `second`, with "count lapsesAt". `windowMs` is how long a grant lasts without being renewed.
local sweepAt, lastLapsesAt

-- A sweep reads every grant, so those that lapse one after the other are collected together.
local function sweep()
  local fields, nextLapseAt = call('HGETALL', key), math.huge
  used, isChanged = 0, true
  for index = 1, #fields, 2 do
    local count, lapsesAt = match(fields[index + 1], '^(%d+) (%d+)$')
    if count and lapsesAt + 0 > now then
      used, nextLapseAt = used + count, min(nextLapseAt, lapsesAt + 0)
    elseif count then
      call('HDEL', key, fields[index])
    end
  end
  sweepAt = used == 0 and 0 or max(nextLapseAt, now + min(250, ceil(windowMs / 10)))
end

local function hold(count)
  local lapsesAt = now + windowMs
  sweepAt, lastLapsesAt = sweepAt == 0 and lapsesAt or min(sweepAt, lapsesAt), max(lastLapsesAt, lapsesAt)
  call('HSET', key, format('%d', second), format('%d %d', count, lapsesAt))
end

function load()
  local stored = tryCall('HGET', key, 'head')
  sweepAt, lastLapsesAt = 0, 0
  if not stored then return end
  local storedMark, writtenAt, storedUsed, storedSweep, storedLapse =
    match(stored.err or stored, '^(0?)(%d+) (%d+) (%d+) (%d+)$')
  local problem = restore(stored, storedMark, writtenAt, 0, 0)
  if problem then return problem end
  used, sweepAt, lastLapsesAt = storedUsed + 0, storedSweep + 0, storedLapse + 0
  if used == 0 then sweepAt, lastLapsesAt = 0, 0 elseif now >= sweepAt then sweep() end
end

-- Time frees no permit. The number stands in for a wait, since it grows with what has to be released first.
function msUntil(use)
  return max(0, used - use)
end

function charge(amount)
  hold(amount)
  used = used + amount
  return 0
end

-- `kept` is what the grant still holds, not what it gives back, so a call that is lost, late or repeated does no harm.
function refund(kept)
  local field = format('%d', second)
  local stored = call('HGET', key, field)
  if not stored then return false end
  local count = match(stored, '^%d+') + 0
  kept = min(kept, count)
  used = used - count + kept
  if kept > 0 then hold(kept) else call('HDEL', key, field) end
end

function save()
  call('HSET', key, 'head', mark .. format('%d %d %d %d', now, used, sweepAt, lastLapsesAt))
  call('PEXPIRE', key, format('%d', max(0, used > 0 and lastLapsesAt - clockMs or 0) + TURN_LASTS_MS))
end
