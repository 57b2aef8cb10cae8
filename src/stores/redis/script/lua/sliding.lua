-- Sliding window and sliding log. A list: the head "writtenAt blockedUntil life used endsAt", then an entry
-- "endsAt count" for each segment or millisecond that was charged, oldest first. The head's `endsAt` is the newest
-- entry's. A decision touches only the ends of the list. `shape` is the number of segments, or 0 for a log.
local fetched, expired, endsAt, storedRestsAt, added, addsToNewest

local function parseEntry(entry)
  local entryEndsAt, count = match(entry, '^(%d+) (%d+)$')
  return entryEndsAt + 0, count + 0
end

-- Entries count from 1. They are fetched in runs of growing length, as a walk from the oldest needs them.
local function entryAt(index)
  if index >= #fetched then
    for _, entry in ipairs(call('LRANGE', key, #fetched, 2 * index)) do fetched[#fetched + 1] = entry end
  end
  return parseEntry(fetched[index + 1])
end

function load()
  fetched, expired, endsAt, storedRestsAt, added, addsToNewest = tryCall('LRANGE', key, '0', '2'), 0, 0, nil, nil, false
  local head = fetched[1] or fetched.err
  if not head then return end
  local storedMark, writtenAt, storedBlock, storedLife, storedUsed, storedEnd =
    match(head, '^(0?)(%d+) (%d+) (%d+) (%d+) (%d+)$')
  local problem = restore(fetched, storedMark, writtenAt, storedBlock, storedLife)
  if problem then return problem end
  storedEnd = storedEnd + 0
  if storedEnd <= now then return end
  used, endsAt, storedRestsAt = storedUsed + 0, storedEnd, max(storedEnd, blockedUntil)
  while true do
    local entryEndsAt, count = entryAt(expired + 1)
    if entryEndsAt > now then return end
    used, expired, isChanged = used - count, expired + 1, true
  end
end

function msUntil(use)
  if used <= use then return 0 end
  if use < 0 then return windowMs end
  -- What this call added is not in the list yet, and is the last to end.
  if use == 0 or (added and use < added) then return endsAt - now end
  local left, index, entryEndsAt, count = used, expired, 0, 0
  while left > use do
    index = index + 1
    entryEndsAt, count = entryAt(index)
    left = left - count
  end
  return entryEndsAt - now
end

-- The index, text and count of the entry that ends then. Without one, the index where it would be.
local function findEntry(wantedEndsAt)
  local low, high = expired + 1, call('LLEN', key) - 1
  while low <= high do
    local middle = floor((low + high) / 2)
    local entry = call('LINDEX', key, middle)
    local entryEndsAt, count = parseEntry(entry)
    if entryEndsAt == wantedEndsAt then return middle, entry, count end
    if entryEndsAt < wantedEndsAt then low = middle + 1 else high = middle - 1 end
  end
  return low
end

-- A charge that an outage has kept back goes among the others. LINSERT would search by text, and need an ACL of its own.
local function addToEarlier(amount, chargeEndsAt)
  local index, entry, count = findEntry(chargeEndsAt)
  local later = entry and {} or call('LRANGE', key, index, '-1')
  call('LSET', key, index, format('%d %d', chargeEndsAt, amount + (count or 0)))
  if not entry then call('LTRIM', key, '0', index) end
  for from = 1, #later, 1000 do call('RPUSH', key, unpack(later, from, min(from + 999, #later))) end
  fetched = { fetched[1] }
end

-- `save` writes the newest entry.
function charge(amount, chargedAt)
  local chargeEndsAt = chargedAt + windowMs
  if shape > 0 then
    local withinMs = chargedAt % windowMs
    chargeEndsAt = chargeEndsAt - withinMs + ceil(floor(withinMs * shape / windowMs) * windowMs / shape)
  end
  if chargeEndsAt <= now then return chargeEndsAt end
  if chargeEndsAt < endsAt then
    addToEarlier(amount, chargeEndsAt)
  else
    added, addsToNewest, endsAt = amount, chargeEndsAt == endsAt, chargeEndsAt
  end
  used = used + amount
  return chargeEndsAt
end

function refund(amount)
  if second ~= life or first <= now or used == 0 then return false end
  local index, entry, count = findEntry(first)
  if not entry then return end
  used = used - min(amount, count)
  if amount < count then return call('LSET', key, index, format('%d %d', first, count - amount)) end
  call('LREM', key, -1, entry)
  endsAt = used == 0 and 0 or parseEntry(call('LINDEX', key, -1))
end

-- The list is never deleted on the way: while its Cluster slot migrates, it could not be made again.
function save(ttlMs)
  local head = mark .. format('%d %d %d %d %d', now, blockedUntil, life, used, endsAt)
  if storedRestsAt and used > 0 then
    -- The head takes the place of the last expired entry.
    call('LSET', key, expired == 0 and '0' or expired, head)
    if expired > 0 then call('LTRIM', key, expired, '-1') end
  elseif fetched[1] then
    call('LSET', key, '0', head)
    call('LTRIM', key, '0', '0')
  else
    call('RPUSH', key, head)
  end
  if addsToNewest then
    local _, count = parseEntry(#fetched == 2 and fetched[2] or call('LINDEX', key, '-1'))
    call('LSET', key, '-1', format('%d %d', endsAt, count + added))
  elseif added then
    call('RPUSH', key, format('%d %d', endsAt, added))
  end
  if mark ~= '' or max(endsAt, blockedUntil) ~= storedRestsAt then call('PEXPIRE', key, format('%d', ttlMs)) end
end
