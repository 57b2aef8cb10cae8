-- The commonest call by far is a plain one that passes. The batch's first `plainCount` calls are tried here, before any
-- function has been made, at two thirds of the cost. The first request that meets anything else is left untouched, and
-- it and all after it go to the code that follows, which has the rules and the formats.
local nowText, lifeText = format('%d', clockMs), format('%d', newLife)
-- The writes of a request with several calls are kept back until its last call has passed.
local write, keptBack = call, nil
local calls, nextCallAt, nextKeyAt, nextReplyAt, requestEnd = 0, callAt, keyAt, replyAt, 0
while calls < plainCount do
  local key = KEYS[nextKeyAt]
  local algorithm, cost, limit, capacity, windowMs, shape, periodEndMs, historyUse, callsInRequest =
    unpackAt('<ddddddddd', packed, nextCallAt)
  if calls == requestEnd then
    requestEnd = calls + callsInRequest
    if callsInRequest > 1 then keptBack, write = {}, function(...) keptBack[#keptBack + 1] = { ... } end end
  end
  local used, life, stamp, drainMs = cost, lifeText, 0, nil
  if algorithm == BUCKET then
    local stored, credit = tryCall('GET', key), 0
    if stored then
      local writtenAt, storedLife, storedUsed, storedCredit, historyMark, rate =
        match(stored.err or stored, '^([1-9]%d*) 0 (%d+) (%d+) (%d+) (0?0?)([1-9]%d*) 0$')
      if not writtenAt then break end
      local drained = (clockMs - writtenAt) * rate
      if drained < 0 or drained >= 2 ^ 52 then break end
      drained = drained + storedCredit
      local left = storedUsed - (drained - drained % windowMs) / windowMs
      if left > 0 then
        if historyMark ~= '' or historyUse == HISTORY_BEGINS then break end
        used, life, credit = left + cost, storedLife, drained % windowMs
      end
    end
    if used >= capacity or used * windowMs >= 2 ^ 52 then break end
    local level = used * windowMs - credit
    drainMs = (level + -level % limit) / limit
    local layout = historyUse == HISTORY_BEGINS and ' %d %d 00%d 0' or ' %d %d %d 0'
    stored = nowText .. ' 0 ' .. life .. format(layout, used, credit, limit)
    write('SET', key, stored, 'PX', format('%d', drainMs + EXPIRY_MARGIN_MS))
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
      if periodEndMs > 0 and (clockMs < shape or clockMs >= periodEndMs) then break end
      stamp = periodEndMs > 0 and periodEndMs or clockMs + windowMs - shape * (clockMs % windowMs)
      endText = format('%d', stamp)
    end
    drainMs = stamp - clockMs
    stored = nowText .. ' 0 ' .. life .. format(' %d ', used) .. endText
    write('SET', key, stored, 'PX', format('%d', drainMs + EXPIRY_MARGIN_MS))
  else
    -- Only a new list, or one whose oldest entry still counts.
    local fetched, endText, oldestEnd, newestCount = tryCall('LRANGE', key, '0', '1'), '0', nil, nil
    local head = fetched[1] or fetched.err
    if head then
      local writtenAt, storedUsed
      writtenAt, life, storedUsed, endText = match(head, '^([1-9]%d*) 0 (%d+) (%d+) (%d+)$')
      oldestEnd, newestCount = match(fetched[2] or '', '^(%d+) (%d+)$')
      if not writtenAt or not oldestEnd or writtenAt + 0 > clockMs or oldestEnd + 0 <= clockMs then break end
      used = storedUsed + cost
    end
    if used >= capacity then break end
    drainMs = windowMs
    if shape > 0 then
      local withinMs = clockMs % windowMs
      drainMs = windowMs - withinMs + math.ceil(math.floor(withinMs * shape / windowMs) * windowMs / shape)
    end
    stamp = clockMs + drainMs
    local addsToNewest = stamp == endText + 0
    if not addsToNewest then endText = format('%d', stamp) end
    local newHead = nowText .. ' 0 ' .. life .. format(' %d ', used) .. endText
    if addsToNewest then
      if oldestEnd ~= endText then newestCount = match(call('LINDEX', key, '-1'), '%d+$') end
      write('LSET', key, '-1', endText .. format(' %d', newestCount + cost))
    else
      local entry = endText .. format(' %d', cost)
      if head then write('RPUSH', key, entry) else write('RPUSH', key, newHead, entry) end
      write('PEXPIRE', key, format('%d', drainMs + EXPIRY_MARGIN_MS))
    end
    if head then write('LSET', key, '0', newHead) end
  end
  replies[nextReplyAt], replies[nextReplyAt + 1] = used, drainMs
  replies[nextReplyAt + 2] = life == lifeText and newLife or life + 0
  calls, nextCallAt, nextReplyAt = calls + 1, nextCallAt + CALL_BYTES, nextReplyAt + PLAIN_REPLY_ITEMS
  nextKeyAt = nextKeyAt + (historyUse > 0 and 2 or 1)
  if calls == requestEnd then
    if keptBack then
      for at = 1, #keptBack do call(unpack(keptBack[at])) end
      write, keptBack = call, nil
    end
    replies[2], callAt, keyAt, replyAt = calls, nextCallAt, nextKeyAt, nextReplyAt
  end
end
if callAt > #packed and readsPolicy + guardMs == 0 then return replies end
newLife = newLife + 1
