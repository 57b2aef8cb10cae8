-- What bounds a bucket's late refunds. assembly/algorithms/history.ts explains it, and has the same arithmetic.
-- It is a string of doubles under a key of its own: life, since, poured, fastestRate, then seven times a position and
-- the lowest level since. It says nothing of a charge made before `since`.
-- Few calls need it, so its functions are made only for those.
local function withHistory()
  local layout, lifeAt, sinceAt, pouredAt, rateAt, firstPointAt, lastPointAt = '<dddddddddddddddddd', 1, 2, 3, 4, 5, 17

  local function read(historyMark, level)
    local stored = historyMark ~= '00' and call('GET', historyKey)
    local history = stored and { unpackAt(layout, stored) } or {}
    local isOfThisLife = history[lifeAt] == life
    if historyMark == '0' and isOfThisLife then
      for at = firstPointAt + 1, lastPointAt + 1, 2 do history[at] = min(history[at], level) end
      return history
    end
    if historyMark == '00' then return { life, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 } end
    -- Charges have gone unrecorded, so the whole level counts as newly poured.
    local poured = (isOfThisLife and history[pouredAt] or 0) + ceil(level / windowMs)
    return { life, now, poured, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }
  end

  local function write(history, rate, ttlMs)
    history[rateAt] = max(history[rateAt], rate)
    call('SET', historyKey, struct.pack(layout, unpack(history, 1, lastPointAt + 1)), 'PX', format('%d', ttlMs))
  end

  local function boundFrom(pointsPosition, pointsLowest, chargesPosition)
    return pointsLowest - max(0, pointsPosition - chargesPosition) * windowMs
  end

  local function positionIn(history)
    return position >= 0 and first >= history[sinceAt] and position or -math.huge
  end

  local function addPoint(history, level)
    local poured, dropped, leastLoss, lowestBefore = history[pouredAt], lastPointAt, math.huge, 0
    history[lastPointAt + 2], history[lastPointAt + 3] = poured, level
    for at = firstPointAt, lastPointAt, 2 do
      local loss = history[at + 1] - max(lowestBefore, boundFrom(history[at + 2], history[at + 3], history[at]))
      if loss < leastLoss then dropped, leastLoss = at, loss end
      lowestBefore = history[at + 1]
    end
    for at = dropped, lastPointAt + 1 do history[at] = history[at + 2] end
  end

  return {
    -- Returns the position of this charge.
    carry = function(historyMark, level, rate, poured, ttlMs)
      local history = read(historyMark, level)
      if poured > 0 then addPoint(history, level) end
      history[pouredAt] = history[pouredAt] + poured
      write(history, rate, ttlMs)
      return history[pouredAt] < 2 ^ 52 and history[pouredAt] or NO_POSITION
    end,

    -- Also returns the fastest rate that the bucket has drained at.
    lowestSince = function(historyMark, level, rate)
      local history = read(historyMark, level)
      local chargesPosition = positionIn(history)
      local lowest = boundFrom(history[pouredAt], level, chargesPosition)
      for at = firstPointAt, lastPointAt, 2 do
        lowest = max(lowest, boundFrom(history[at], history[at + 1], chargesPosition))
      end
      return lowest, max(rate, history[rateAt])
    end,

    lower = function(level, rate, refundedUnits, lowestLeft, ttlMs)
      local history = read('0', level)
      for at = firstPointAt, lastPointAt, 2 do
        local lowest = history[at + 1]
        history[at + 1] = history[at] < positionIn(history) and min(lowest, lowestLeft) or max(0, lowest - refundedUnits)
      end
      write(history, rate, ttlMs)
    end,
  }
end
