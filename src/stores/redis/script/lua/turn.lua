-- The turn of a key's longest waiter, which keeps smaller costs and quicker machines from taking what it waits for.
-- A string under a key of its own: "waiter since cost capacity lastsUntil". Only a marked key has one, so other calls
-- never pay for it. `waiter` is the caller's own number.

-- Notes, ends or applies the turn. To a call that takes, it returns how long that is held back, and the most it may take.
local function meetTurn(turnKey, waiter, cost)
  local holder, since, heldCost, heldCapacity, lastsUntil =
    match(call('GET', turnKey) or '', '^(%d+) (%d+) (%d+) (%d+) (%d+)$')
  local isHeld = holder and lastsUntil + 0 > now
  local isOwn = isHeld and holder + 0 == waiter
  if verb == NOTE_TURN then
    local waitsSince = max(0, now - first)
    -- A lower view holds up no higher one.
    local goesFirst = isHeld and (capacity > heldCapacity + 0 or (capacity == heldCapacity + 0 and waitsSince < since + 0))
    if isHeld and not isOwn and not goesFirst then return end
    local turn = format('%d %d %d %d %d', waiter, waitsSince, cost, capacity, now + TURN_LASTS_MS)
    call('SET', turnKey, turn, 'PX', format('%d', TURN_LASTS_MS))
    mark, isChanged = '0', true
  elseif not isHeld or (isOwn and verb == END_TURN) then
    if isOwn then call('DEL', turnKey) end
    if mark ~= '' then mark, isChanged = '', true end
  elseif not isOwn and verb ~= END_TURN and cost > 0 and capacity <= heldCapacity + 0 then
    -- The waiter passes once `used` is down to this. Only what would put that off is held back.
    local awaitedUse = heldCapacity - heldCost
    local bothFitMs = msUntil(awaitedUse - cost)
    if bothFitMs > msUntil(awaitedUse) then return min(bothFitMs, lastsUntil - now) end
    return 0, awaitedUse - used
  end
end
