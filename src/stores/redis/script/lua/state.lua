-- What the algorithms and the verbs have in common. Redis makes every function anew on each run, so there are few, and
-- state is kept in variables and not in tables.
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

-- The call being answered.
local key, verb, first, second, limit, capacity, windowMs, shape, periodEndMs, resetAtMs
-- For a bucket: what to do about its history, and under which key that is; and the rest of a charge's receipt.
local historyUse, historyKey, position, held
-- Its key's state. `now` never goes back. `life` is new each time the key leaves rest, so that a refund cannot reach
-- charges made after a reset. `mark` is '0' while a waiter has the key's turn, and is stored as a leading zero.
local now, blockedUntil, life, used, mark, outletOpensAtUs, isChanged

-- An algorithm defines these.
local load -- (): reads the state and brings it up to now; returns text if it cannot
local msUntil -- (use): the wait until `used` has fallen to `use`, which is below 0 if two costs must pass in turn
local charge -- (amount, chargedAt): returns a stamp that names what was charged
local refund -- (amount): `first` and `second` are the charge's stamp and life; returns false if that is gone
local save -- (ttlMs)

-- Takes the fields that every stored state begins with.
local function restore(stored, storedMark, writtenAt, storedBlock, storedLife)
  if not writtenAt then return stored.err or 'the key holds a value that is not a weirgate state' end
  writtenAt = writtenAt + 0
  if writtenAt > now then now = writtenAt end
  mark, blockedUntil, life = storedMark, storedBlock + 0, storedLife + 0
end
