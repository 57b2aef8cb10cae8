// Token bucket and leaky bucket: one arithmetic, since tokens missing from the one are water in the other.
//
// All keys share a counter, DRAINED = offset + rate * now, on which one token is `window` units. A key stores the
// reading at which it is empty again, and its level is the distance from DRAINED to there. At 3 per 10 ticks a token
// is 10 units and a tick drains 3: a token is back after 4 ticks and all three after 10, with nothing rounded.
// A new limit changes the slope and the offset of DRAINED, and no key.
//
// A key that a view has given a rate of its own is stored against a counter of its own, rate * (now - ORIGIN).
import { loadFloat, seat } from 'machine';
import { CONVERTED, DRAIN_OFFSET, DRAINED, ORIGIN, RATE, RECORD_STATE, WIDE_SCRATCH, WINDOW_TICKS } from '../layout';
import { copyRecord } from '../record';
import { divideUp, exceeds, storeSum } from '../wide';

export const EMPTY_AT: i32 = RECORD_STATE;
/** 0 if the key follows the limiter's. */
export const OWN_RATE: i32 = EMPTY_AT + 16;

export function enterMoment(now: f64): void {
  const offset = seat + DRAIN_OFFSET;
  storeSum(seat + DRAINED, loadFloat(offset), loadFloat(offset + 8), loadFloat(seat + RATE), now);
}

export function highAhead(reading: i32): f64 {
  return loadFloat(reading) - loadFloat(seat + DRAINED);
}

export function lowAhead(reading: i32): f64 {
  return loadFloat(reading + 8) - loadFloat(seat + DRAINED + 8);
}

/** How far the wide reading at this address lies ahead of DRAINED. Its sign is always exact. */
export function unitsAhead(reading: i32): f64 {
  return highAhead(reading) + lowAhead(reading);
}

export function usesAtMost(record: i32, tokens: f64): boolean {
  return !exceeds(highAhead(record + EMPTY_AT), lowAhead(record + EMPTY_AT), tokens, loadFloat(WINDOW_TICKS));
}

export function used(record: i32): f64 {
  if (unitsAhead(record + EMPTY_AT) <= 0) return 0;
  return divideUp(highAhead(record + EMPTY_AT), lowAhead(record + EMPTY_AT), loadFloat(WINDOW_TICKS));
}

export function ticksUntil(record: i32, tokens: f64, rate: f64): f64 {
  if (usesAtMost(record, tokens)) return 0;
  const excess = seat + WIDE_SCRATCH;
  storeSum(excess, highAhead(record + EMPTY_AT), lowAhead(record + EMPTY_AT), -tokens, loadFloat(WINDOW_TICKS));
  return divideUp(loadFloat(excess), loadFloat(excess + 8), rate);
}

export function charge(from: i32, to: i32, tokens: f64): void {
  const base = unitsAhead(from + EMPTY_AT) > 0 ? from + EMPTY_AT : seat + DRAINED;
  storeSum(to + EMPTY_AT, loadFloat(base), loadFloat(base + 8), tokens, loadFloat(WINDOW_TICKS));
}

export function drainBy(record: i32, units: f64): void {
  storeSum(record + EMPTY_AT, loadFloat(record + EMPTY_AT), loadFloat(record + EMPTY_AT + 8), -units, 1);
}

/** Sets the level to the wide number at `levelAt`. */
export function setLevel(record: i32, levelAt: i32): void {
  const high = loadFloat(seat + DRAINED) + loadFloat(levelAt);
  storeSum(record + EMPTY_AT, high, loadFloat(seat + DRAINED + 8), loadFloat(levelAt + 8), 1);
}

export function hasOwnRate(record: i32): boolean {
  return loadFloat(record + OWN_RATE) !== 0;
}

export function rateOf(record: i32): f64 {
  return loadFloat(hasOwnRate(record) ? record + OWN_RATE : seat + RATE);
}

/** Returns a copy that lasts until the next call of this, with the same level measured against DRAINED. */
export function toSharedCounter(record: i32, now: f64): i32 {
  const copy = seat + CONVERTED;
  copyRecord(copy, record);
  const high = loadFloat(copy + EMPTY_AT) + loadFloat(seat + DRAINED);
  const low = loadFloat(copy + EMPTY_AT + 8) + loadFloat(seat + DRAINED + 8);
  storeSum(copy + EMPTY_AT, high, low, loadFloat(copy + OWN_RATE), loadFloat(ORIGIN) - now);
  return copy;
}

export function toOwnCounter(record: i32, now: f64): void {
  const reading = record + EMPTY_AT;
  storeSum(reading, highAhead(reading), lowAhead(reading), loadFloat(record + OWN_RATE), now - loadFloat(ORIGIN));
}
