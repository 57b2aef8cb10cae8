/** The address of this thread's seat. Globals belong to the instance, so threads do not share it. */
export let seat: i32 = 0;

export function sit(seatAt: i32): void {
  seat = seatAt;
}

/** Asks the facade to copy the current settings into the seat. */
export declare function refreshSettings(): void;

export function loadInt(at: i32): i32 {
  return load<i32>(at);
}

export function storeInt(at: i32, value: i32): void {
  store<i32>(at, value);
}

export function loadFloat(at: i32): f64 {
  return load<f64>(at);
}

export function storeFloat(at: i32, value: f64): void {
  store<f64>(at, value);
}

/** A 64-bit integer, as the nearest float. */
export function loadWhole(at: i32): f64 {
  return f64(load<i64>(at));
}

export function loadLabelled(at: i32): f64 {
  return f64(load<i64>(at) & 0x1fffffffffffff);
}

export function loadLabel(at: i32): i32 {
  return i32(load<u64>(at) >> 53);
}

export function storeLabelled(at: i32, value: f64, label: i32): void {
  store<i64>(at, i64(value) | (i64(label) << 53));
}

export function isSameWord(at: i32, otherAt: i32): boolean {
  return load<u64>(at) === load<u64>(otherAt);
}

export function copyWord(to: i32, from: i32): void {
  store<u64>(to, load<u64>(from));
}

/** Copies forwards. `memory.copy` leaves WASM for the runtime, which costs more than a short ring does. */
export function copyFloats(to: i32, from: i32, count: i32): void {
  const pairBytes = (count & ~1) << 3;
  for (let offset = 0; offset < pairBytes; offset += 16) v128.store(to + offset, v128.load(from + offset));
  if (count & 1) copyWord(to + pairBytes, from + pairBytes);
}

export function atomicLoadInt(at: i32): i32 {
  return atomic.load<i32>(at);
}

export function atomicLoadFloat(at: i32): f64 {
  return reinterpret<f64>(atomic.load<i64>(at));
}

/** Raises a shared, non-negative float to at least `value`. Such floats order as their bits do. */
export function raiseFloat(at: i32, value: f64): void {
  const bits = reinterpret<i64>(value);
  let seen = atomic.load<i64>(at);
  while (seen < bits && atomic.cmpxchg<i64>(at, seen, bits) !== seen) seen = atomic.load<i64>(at);
}

/** Keeps earlier plain loads ahead of later atomic ones, for less than `atomic.fence` costs on x86. */
export function fenceOn(ownWord: i32): void {
  atomic.store<i32>(ownWord, 0);
}

export function toInt(value: f64): i32 {
  return i32(value);
}

export function toFloat(value: i32): f64 {
  return f64(value);
}
