// Constants of the instance, and so of one thread. Unlike a load, V8 need not read them again after each store.
/** The address of this thread's seat. */
export declare const seat: i32;
export declare const algorithm: i32;

// What the kernel asks of the engine. src/stores/memory/engine/js/imports.ts describes them.
export declare function refreshSettings(): void;
export declare function periodEnd(now: f64): f64;
export declare function openTable(table: i32): i32;
export declare function grow(pool: i32): i32;
export declare function reportFull(): void;
export declare function reportEviction(): void;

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

export function atomicStoreInt(at: i32, value: i32): void {
  atomic.store<i32>(at, value);
}

export function swapInt(at: i32, expected: i32, value: i32): boolean {
  return atomic.cmpxchg<i32>(at, expected, value) === expected;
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

export function toInt(value: f64): i32 {
  return i32(value);
}

export function toFloat(value: i32): f64 {
  return f64(value);
}

export function least(a: i32, b: i32): i32 {
  return min<i32>(a, b);
}
