function slotWord(version: i32, entry: i32): u64 {
  return (u64(u32(version)) << 32) | u64(u32(entry));
}

/** Replaces a slot's entry and raises its version, unless the slot has changed. */
export function swapSlot(slot: i32, version: i32, entry: i32, newEntry: i32): boolean {
  const expected = slotWord(version, entry);
  return atomic.cmpxchg<u64>(slot, expected, slotWord(version + 1, newEntry)) === expected;
}

/**
 * Swaps a slot over to the spare record and takes `newSpare` in return, or if that is 0 the next record to hand out.
 * A worker is stopped only at a call or a loop, so none stands between the stores.
 */
export function commitSlot(
  slot: i32,
  version: i32,
  entry: i32,
  newEntry: i32,
  spareAt: i32,
  newSpare: i32,
  handedOutAt: i32,
): boolean {
  const expected = slotWord(version, entry);
  const replacement = slotWord(version + 1, newEntry);
  const spare = load<i32>(spareAt);
  store<i32>(spareAt, 0);
  if (atomic.cmpxchg<u64>(slot, expected, replacement) === expected) {
    if (newSpare !== 0) store<i32>(spareAt, newSpare);
    else store<i32>(spareAt, atomic.add<i32>(handedOutAt, 1) + 1);
    return true;
  }
  store<i32>(spareAt, spare);
  return false;
}

/** One bit for each of a line's eight slots that carries the tag, live or claimed. */
export function matchTag(line: i32, tag: i32): i32 {
  const front = v128.shuffle<i32>(v128.load(line), v128.load(line, 16), 0, 2, 4, 6);
  const back = v128.shuffle<i32>(v128.load(line, 32), v128.load(line, 48), 0, 2, 4, 6);
  const tagBits = i32x4.splat(0x7f000000);
  const wanted = i32x4.splat(tag << 24);
  const inFront = i32x4.bitmask(i32x4.eq(v128.and(front, tagBits), wanted));
  return inFront | (i32x4.bitmask(i32x4.eq(v128.and(back, tagBits), wanted)) << 4);
}

export function lowestBit(bits: i32): i32 {
  return ctz<i32>(bits);
}

/** Maps the top 30 bits of a hash evenly onto 0 to `count - 1`. */
export function scaleHash(hash: i32, count: i32): i32 {
  return i32((u64(u32(hash) >> 2) * u64(u32(count))) >> 30);
}
