-- Token bucket and leaky bucket. A string: "writtenAt blockedUntil life used credit rate outletOpensAtUs".
-- The level is `used - credit / windowMs` tokens, so nothing is rounded. It drains at the `rate` of the last call that
-- tried to charge it, which keeps a changed limit from rewriting the past.
--
-- `rate` has a leading zero while the bucket has a history, or two while nothing has been charged since that began.
-- Whoever writes the bucket and does not keep its history drops them. history.lua has the rest.
local credit, rate, storedRate, historyMark, loadedLevel, loadedUsed, poured

-- The quotient and remainder of a * b / divisor. Past 2^52 it is long multiplication, 12 bits of `a` at a time.
local function multiplyDivide(a, b, divisor)
  local product = a * b
  if product < 2 ^ 52 then
    local rest = product % divisor
    return (product - rest) / divisor, rest
  end
  local digit = a % 4096
  local quotient, rest = multiplyDivide((a - digit) / 4096, b, divisor)
  rest = rest * 4096 + digit * b
  return quotient * 4096 + floor(rest / divisor), rest % divisor
end

function load()
  local stored = tryCall('GET', key)
  credit, rate, historyMark, loadedLevel, loadedUsed, poured = 0, limit > 0 and limit or 1, '', 0, 0, 0
  storedRate = rate
  if not stored then return end
  local storedMark, writtenAt, storedBlock, storedLife, storedUsed, storedCredit, storedHistoryMark, rateText, outlet =
    match(stored.err or stored, '^(0?)(%d+) (%d+) (%d+) (%d+) (%d+) (0?0?)(%d+) (%d+)$')
  local problem = restore(stored, storedMark, writtenAt, storedBlock, storedLife)
  if problem then return problem end
  storedRate, outletOpensAtUs = rateText + 0, outlet + 0
  local drained, rest = multiplyDivide(now - writtenAt, storedRate, windowMs)
  rest = rest + storedCredit
  credit = rest % windowMs
  used = storedUsed - drained - (rest - credit) / windowMs
  if used <= 0 then used, credit = 0, 0 else historyMark = storedHistoryMark end
  loadedLevel, loadedUsed = used * windowMs - credit, used
  if limit == 0 or verb > CHARGE then rate = storedRate end
  isChanged = rate ~= storedRate
  if historyMark ~= '' and historyUse == HISTORY_UNKNOWN and verb <= REFUND and verb ~= PEEK then return NEEDS_HISTORY end
end

function msUntil(use)
  if used <= use then return 0 end
  local wholeMs, rest = multiplyDivide(used - use, windowMs, rate)
  return wholeMs + ceil((rest - credit) / rate)
end

function charge(amount)
  used, poured = used + amount, amount
  return now
end

-- What `refund` took, and the lowest level that this leaves since its charge.
local refundedUnits, lowestLeft

-- Once the bucket has been at rest, time has given back all that was charged before.
function refund(amount)
  if second ~= life then return false end
  local lowest, fastestRate = 0, max(storedRate, limit)
  if historyMark ~= '' and historyUse > 0 then
    lowest, fastestRate = withHistory().lowestSince(historyMark, loadedLevel, fastestRate)
  end
  lowest = max(0, min(loadedLevel, max(lowest, held * windowMs - (now - first) * fastestRate)))
  refundedUnits = min(lowest, amount * windowMs)
  lowestLeft = lowest - refundedUnits
  if refundedUnits == amount * windowMs or refundedUnits == loadedLevel then
    used = used - amount
  else
    local rest = math.fmod(refundedUnits, windowMs)
    used, credit = used - floor((refundedUnits - rest) / windowMs + 0.5), credit + rest
    if credit >= windowMs then used, credit = used - 1, credit - windowMs end
  end
  if used <= 0 then used, credit = 0, 0 end
end

function save(ttlMs)
  if used == 0 or historyUse == HISTORY_DROPPED then
    historyMark = ''
  elseif historyUse == HISTORY_BEGINS and loadedUsed == 0 then
    historyMark, position = '00', 0
  elseif verb == REFUND then
    if historyMark == '0' then withHistory().lower(loadedLevel, storedRate, refundedUnits, lowestLeft, ttlMs) end
  elseif verb < REFUND and (historyMark ~= '' or historyUse == HISTORY_BEGINS) then
    position = withHistory().carry(historyMark, loadedLevel, storedRate, poured, ttlMs)
    historyMark = '0'
  end
  local stored =
    format('%s%d %d %d %d %d %s%d %d', mark, now, blockedUntil, life, used, credit, historyMark, rate, outletOpensAtUs)
  call('SET', key, stored, 'PX', format('%d', ttlMs))
end
