-- What each verb does to one key. script.ts defines the verbs, and says what the operands mean.
-- Counts, waits and expiries stop here, where they are still exact. As milliseconds it is 142,000 years.
local MOST = 2 ^ 52
-- Timers fire a little late. Up to this much is made up for, or a leaky bucket's queue would run below its rate.
local TIMER_SLACK_US = 2000

local chosen

-- Writes a call's reply at `replyAt`, and returns its first item and where the next call's keys begin. With
-- `onlyLooks` it judges the call's joint cost, and changes the key only if that is refused.
local function decide(callAt, keyAt, replyAt, onlyLooks)
  local algorithm, amount, jointCost, blockForMs, waiter, _
  algorithm, amount, limit, capacity, windowMs, shape, periodEndMs, historyUse, _, verb, jointCost, first, second,
    blockForMs, resetAtMs, waiter, position, held = unpackAt('<dddddddddddddddddd', packed, callAt)
  local nextKeyAt = keyAt + (waiter > 0 and 2 or 1)
  if historyUse > 0 then historyKey, nextKeyAt = KEYS[nextKeyAt], nextKeyAt + 1 end
  if algorithm ~= chosen then
    chosen = algorithm
    choose(algorithm)
  end
  if onlyLooks then amount = jointCost end
  key, now, blockedUntil, life, used, mark, outletOpensAtUs, isChanged = KEYS[keyAt], clockMs, 0, 0, 0, '', 0, false

  local granted, waitMs, stamp, drainMs, blockedMs, problem = 0, 0, 0, 0, 0, nil
  if verb == RESET then call('DEL', key) else problem = load() end
  if not problem and mark ~= '' and waiter == 0 and verb <= PEEK then problem = NEEDS_TURN end
  if blockedUntil > now then blockedMs = blockedUntil - now end

  local charged = 0
  if problem or verb == RESET then
    granted, stamp = problem or 0, now
  elseif verb <= LEAVE and (amount > capacity or limit == 0) then
    granted, waitMs = DENIED, NEVER
  elseif verb <= PEEK then
    local room, heldBackMs, most = capacity - used, nil, nil
    if waiter > 0 then heldBackMs, most = meetTurn(KEYS[keyAt + 1], waiter, amount) end
    if amount > room or blockedMs > 0 then
      if verb == TAKE and blockForMs > 0 and blockedMs == 0 then
        blockedUntil, blockedMs, isChanged = now + blockForMs, blockForMs, true
      end
      granted, waitMs = DENIED, max(blockedMs, msUntil(capacity - amount), heldBackMs or 0)
    elseif heldBackMs and heldBackMs > 0 then
      granted, waitMs = DENIED, heldBackMs
    elseif onlyLooks then
      isChanged = false
    elseif verb ~= PEEK then
      granted = first > amount and max(amount, min(first, most or room, room)) or amount
      charged = granted
    end
  elseif verb == BOOK then
    -- A leaky bucket's caller books a place by pouring in its cost. When the water ahead has drained it leaves through
    -- the one outlet, which then stays shut while that cost drains, so overdue callers still leave evenly spaced.
    if amount <= capacity - used then waitMs = max(blockedMs, msUntil(0)) end
    if amount > capacity - used or waitMs > first then granted = DENIED else granted, charged = amount, amount end
  elseif verb == LEAVE then
    waitMs = max(blockedMs, ceil(outletOpensAtUs / 1000) - now, min(first, msUntil(second)))
    if waitMs > 0 then
      granted = DENIED
    else
      local startUs = now * 1000 - outletOpensAtUs <= TIMER_SLACK_US and outletOpensAtUs or now * 1000
      stamp, outletOpensAtUs, isChanged = now, min(startUs + ceil(amount * windowMs * 1000 / limit), 2 ^ 53), true
    end
  elseif verb == CHARGE then
    charged = min(amount, MOST - used)
  elseif verb == REFUND then
    if refund(amount) == false then granted = DENIED else isChanged = true end
  elseif verb == BLOCK then
    blockedMs, isChanged = max(blockedMs, amount), true
    blockedUntil = now + blockedMs
  else
    meetTurn(KEYS[keyAt + 1], waiter, amount)
  end

  if charged > 0 then
    if used == 0 then life = newLife end
    stamp, isChanged, newLife = charge(charged, verb == CHARGE and now - first or now), true, newLife + 1
    if used >= capacity and verb <= TRY then waitMs = msUntil(capacity - 1) end
  end
  if used > 0 then drainMs = msUntil(0) end
  if drainMs > MOST then drainMs = MOST end
  -- A clock that was set back must catch up before any wait begins to run.
  local behindMs = now - clockMs
  if isChanged and verb ~= PEEK and not problem then
    local restMs = drainMs > blockedMs and drainMs or blockedMs
    if outletOpensAtUs > 0 then restMs = max(restMs, ceil(outletOpensAtUs / 1000) - now) end
    if mark ~= '' then restMs = max(restMs, TURN_LASTS_MS) end
    save(restMs + behindMs + EXPIRY_MARGIN_MS)
  end
  replies[replyAt] = granted
  replies[replyAt + 1] = used
  replies[replyAt + 2] = waitMs > 0 and min(waitMs, MOST) + behindMs or waitMs
  replies[replyAt + 3] = drainMs > 0 and drainMs + behindMs or 0
  replies[replyAt + 4] = blockedMs > 0 and blockedMs + behindMs or 0
  replies[replyAt + 5] = stamp
  replies[replyAt + 6] = life
  replies[replyAt + 7] = position
  return granted, nextKeyAt
end

-- Calls come in requests. Those of one request are all looked at first, and are charged only if all of them pass.
while callAt < #packed do
  local count, passes, granted = unpackAt('<d', packed, callAt + CALL_COUNT_AT), true, nil
  local nextKeyAt = keyAt
  for index = 0, count > 1 and count - 1 or -1 do
    granted, nextKeyAt = decide(callAt + index * CALL_BYTES, nextKeyAt, replyAt + index * REPLY_ITEMS, true)
    passes = passes and (granted == 0 or type(granted) == 'string')
  end
  if passes then nextKeyAt = keyAt end
  for index = 0, passes and count - 1 or -1 do
    granted, nextKeyAt = decide(callAt + index * CALL_BYTES, nextKeyAt, replyAt + index * REPLY_ITEMS, false)
  end
  callAt, keyAt, replyAt = callAt + count * CALL_BYTES, nextKeyAt, replyAt + count * REPLY_ITEMS
end

if readsPolicy == 1 then
  local info = tryCall('INFO', 'memory')
  replies[replyAt] = not info.err and match(info, '\nmaxmemory:[1-9]') and match(info, 'maxmemory_policy:([%w-]+)') or ''
end
if guardMs > 0 then
  call('SET', KEYS[#KEYS], struct.pack('<d', commandId) .. cmsgpack.pack(replies), 'PX', format('%d', guardMs))
end
return replies
