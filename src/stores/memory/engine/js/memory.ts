import type { Views } from '../views.js';
import type { Imports } from './imports.js';

/** What a WASM instance holds for itself. The JS kernel exists once per thread, and is pointed at one per call. */
export type Instance = Views & Imports;

const TWO_TO_32 = 4294967296;

let instance: Instance;
let ints: Int32Array;
export let words: BigInt64Array;
let floats: Float64Array;
export let seat = 0;
export let algorithm = 0;

export function enter(next: Instance): void {
  instance = next;
  ({ ints, floats, words, seat, algorithm } = next);
}

export function isEntered(candidate: Instance): boolean {
  return instance === candidate;
}

export function refreshSettings(): void {
  instance.refreshSettings();
}

export function periodEnd(nowTicks: number): number {
  return instance.periodEnd(nowTicks);
}

export function openTable(table: number): number {
  return instance.openTable(table);
}

export function grow(pool: number): number {
  return instance.grow(pool);
}

export function reportFull(): void {
  instance.reportFull();
}

export function reportEviction(): void {
  instance.reportEviction();
}

export function loadInt(at: number): number {
  return ints[at >> 2];
}

export function storeInt(at: number, value: number): void {
  ints[at >> 2] = value;
}

export function loadFloat(at: number): number {
  return floats[at >> 3];
}

export function storeFloat(at: number, value: number): void {
  floats[at >> 3] = value;
}

export function loadWhole(at: number): number {
  return loadInt(at + 4) * TWO_TO_32 + (loadInt(at) >>> 0);
}

export function copyWord(to: number, from: number): void {
  storeInt(to, loadInt(from));
  storeInt(to + 4, loadInt(from + 4));
}

/** Copies forwards. On shared memory `copyWithin` is slower than this loop. */
export function copyFloats(to: number, from: number, count: number): void {
  for (let offset = 0; offset < count << 3; offset += 8) storeFloat(to + offset, loadFloat(from + offset));
}

export function atomicLoadInt(at: number): number {
  return Atomics.load(ints, at >> 2);
}

export function atomicStoreInt(at: number, value: number): void {
  Atomics.store(ints, at >> 2, value);
}

export function swapInt(at: number, expected: number, value: number): boolean {
  return Atomics.compareExchange(ints, at >> 2, expected, value) === expected;
}

/** `Atomics` has no floats, and a BigInt would be allocated. On a 64-bit machine an aligned load does not tear. */
export function atomicLoadFloat(at: number): number {
  return floats[at >> 3];
}

const castFloat = new Float64Array(1);
const castWord = new BigInt64Array(castFloat.buffer);

export function raiseFloat(at: number, value: number): void {
  if (atomicLoadFloat(at) >= value) return;
  castFloat[0] = value;
  const bits = castWord[0];
  let seen = Atomics.load(words, at >> 3);
  while (seen < bits && Atomics.compareExchange(words, at >> 3, seen, bits) !== seen)
    seen = Atomics.load(words, at >> 3);
}

export function toInt(value: number): number {
  return value | 0;
}

export function toFloat(value: number): number {
  return value;
}

export function least(a: number, b: number): number {
  return Math.min(a, b);
}
