-- Fixed window. A string: "writtenAt blockedUntil life used endsAt". Without a calendar `shape` is 1 if windows align to
-- the clock. With one, the caller has worked out that all times from `shape` to `periodEndMs` lie in one period.
-- `endsAt` has a leading zero if a `resetAt` gave it.
local endsAt, endMark

-- When a window ends that a charge made then opens. Nil if the caller has sent another period than the present one.
local function endOfNewWindow(chargedAt)
  if resetAtMs > now then return resetAtMs end
  if periodEndMs == 0 then return shape == 1 and now + windowMs - now % windowMs or chargedAt + windowMs end
  if shape <= now and now < periodEndMs then return periodEndMs end
end

function load()
  local stored = tryCall('GET', key)
  endsAt, endMark = 0, ''
  if stored then
    local storedMark, writtenAt, storedBlock, storedLife, storedUsed, storedEndMark, storedEnd =
      match(stored.err or stored, '^(0?)(%d+) (%d+) (%d+) (%d+) (0?)(%d+)$')
    local problem = restore(stored, storedMark, writtenAt, storedBlock, storedLife)
    if problem then return problem end
    storedEnd = storedEnd + 0
    if now < storedEnd then used, endsAt, endMark = storedUsed + 0, storedEnd, storedEndMark end
  end
  if used == 0 then
    if verb <= CHARGE and not endOfNewWindow(now) then return NEEDS_PERIOD end
  elseif verb <= PEEK and resetAtMs > now and (endMark == '' or resetAtMs < endsAt) then
    -- An open window takes a `resetAt` that is earlier, or the first that it is given.
    endsAt, endMark, isChanged = resetAtMs, '0', true
  end
end

function msUntil(use)
  if used <= use then return 0 end
  return (used > 0 and endsAt or endOfNewWindow(now)) - now
end

function charge(amount, chargedAt)
  if used == 0 then endsAt, endMark = endOfNewWindow(chargedAt), resetAtMs > now and '0' or '' end
  used = used + amount
  return endsAt
end

function refund(amount)
  if second ~= life then return false end
  used = max(0, used - amount)
end

function save(ttlMs)
  local stored = format('%s%d %d %d %d %s%d', mark, now, blockedUntil, life, used, endMark, endsAt)
  call('SET', key, stored, 'PX', format('%d', ttlMs))
end
