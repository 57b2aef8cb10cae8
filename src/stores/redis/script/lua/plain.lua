-- The commonest call by far is a plain one that passes. The batch's first `plainCount` calls are tried here, before any
-- function has been made, at two thirds of the cost. The first that meets anything else is left untouched, and it and
-- all after it go to the code that follows, which has the rules and the formats.
local nowText, lifeText = format('%d', clockMs), format('%d', newLife)
while keyAt <= plainCount do
  local key = KEYS[keyAt]
  local algorithm, cost, limit, capacity, windowMs, shape = unpackAt('<dddddd', packed, callAt)
  local used, life, stamp, drainMs = cost, lifeText, 0, nil
  if algorithm == BUCKET then
    local stored, credit = tryCall('GET', key), 0
    if stored then
      local writtenAt, storedLife, storedUsed, storedCredit, rate =
        match(stored.err or stored, '^([1-9]%d*) 0 (%d+) (%d+) (%d+) ([1-9]%d*) 0$')
      if not writtenAt then break end
      local drained = (clockMs - writtenAt) * rate
      if drained < 0 or drained >= 2 ^ 52 then break end
      drained = drained + storedCredit
      local left = storedUsed - (drained - drained % windowMs) / windowMs
      if left > 0 then used, life, credit = left + cost, storedLife, drained % windowMs end
    end
    if used >= capacity or used * windowMs >= 2 ^ 52 then break end
    local level = used * windowMs - credit
    drainMs = (level + -level % limit) / limit
    stored = nowText .. ' 0 ' .. life .. format(' %d %d %d 0', used, credit, limit)
    call('SET', key, stored, 'PX', format('%d', drainMs + EXPIRY_MARGIN_MS))
  elseif algorithm == FIXED_WINDOW then
    local stored, endText = tryCall('GET', key), nil
    if stored then
      local writtenAt, storedLife, storedUsed, storedEnd = match(stored.err or stored, '^([1-9]%d*) 0 (%d+) (%d+) (%d+)$')
      if not writtenAt or writtenAt + 0 > clockMs then break end
      stamp = storedEnd + 0
      if stamp > clockMs and storedUsed ~= '0' then used, life, endText = storedUsed + cost, storedLife, storedEnd end
    end
    if used >= capacity then break end
    if not endText then
      stamp = clockMs + windowMs - shape * (clockMs % windowMs)
      endText = format('%d', stamp)
    end
    drainMs = stamp - clockMs
    stored = nowText .. ' 0 ' .. life .. format(' %d ', used) .. endText
    call('SET', key, stored, 'PX', format('%d', drainMs + EXPIRY_MARGIN_MS))
  else
    -- Only a list that is open, and whose oldest entry still counts.
    local fetched = tryCall('LRANGE', key, '0', '1')
    local writtenAt, storedLife, storedUsed, endText = match(fetched[1] or '', '^([1-9]%d*) 0 (%d+) (%d+) (%d+)$')
    local oldestEnd, newestCount = match(fetched[2] or '', '^(%d+) (%d+)$')
    if not writtenAt or not oldestEnd or writtenAt + 0 > clockMs or oldestEnd + 0 <= clockMs then break end
    used, life, drainMs = storedUsed + cost, storedLife, windowMs
    if used >= capacity then break end
    if shape > 0 then
      local withinMs = clockMs % windowMs
      drainMs = windowMs - withinMs + math.ceil(math.floor(withinMs * shape / windowMs) * windowMs / shape)
    end
    stamp = clockMs + drainMs
    if stamp == endText + 0 then
      if oldestEnd ~= endText then newestCount = match(call('LINDEX', key, '-1'), '%d+$') end
      call('LSET', key, '-1', endText .. format(' %d', newestCount + cost))
    else
      endText = format('%d', stamp)
      call('RPUSH', key, endText .. format(' %d', cost))
      call('PEXPIRE', key, format('%d', drainMs + EXPIRY_MARGIN_MS))
    end
    call('LSET', key, '0', nowText .. ' 0 ' .. life .. format(' %d ', used) .. endText)
  end
  replies[replyAt], replies[replyAt + 1], replies[replyAt + 2] = used, drainMs, life == lifeText and newLife or life + 0
  callAt, keyAt, replyAt = callAt + CALL_BYTES, keyAt + 1, replyAt + PLAIN_REPLY_ITEMS
end
replies[2] = keyAt - 1
if callAt > #packed and readsPolicy + guardMs == 0 then return replies end
newLife = newLife + 1
