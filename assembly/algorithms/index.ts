// What every algorithm offers. Each function depends only on a record and the time, and may be handed a record that
// is being overwritten: it must then stay in bounds and end, and its answer is thrown away.
import { algorithm, loadFloat, seat } from 'machine';
import { FIXED_WINDOW, LEAKY_BUCKET, PERMITS, SLIDING_LOG, SLIDING_WINDOW } from '../codes';
import { CAPACITY, RECORD_BLOCKED_UNTIL, RECORD_CAPACITY, WINDOW_TICKS } from '../layout';
import * as bucket from './bucket';
import * as fixedWindow from './fixed-window';
import { lowerHistory, lowestSinceCharge } from './history';
import { drainBy, pour } from './leaky-queue';
import * as permits from './permits';
import * as slidingLog from './sliding-log';
import * as slidingWindow from './sliding-window';

export function isBucket(): boolean {
  return algorithm <= LEAKY_BUCKET;
}

export function holdsPermits(): boolean {
  return algorithm === PERMITS;
}

/** Works out what all keys have in common at this tick. */
export function enterMoment(now: f64): void {
  if (isBucket()) bucket.enterMoment(now);
  else if (algorithm === FIXED_WINDOW) fixedWindow.enterMoment(now);
  else if (algorithm === SLIDING_WINDOW) slidingWindow.enterMoment(now);
}

/** The functions below take a record as this returns it. */
export function convertedForReading(record: i32, now: f64): i32 {
  return isBucket() && bucket.hasOwnRate(record) ? bucket.toSharedCounter(record, now) : record;
}

export function convertForStoring(record: i32, now: f64): void {
  if (isBucket() && bucket.hasOwnRate(record)) bucket.toOwnCounter(record, now);
}

export function blockedUntil(record: i32): f64 {
  return loadFloat(record + RECORD_BLOCKED_UNTIL);
}

export function isAtRest(record: i32, now: f64): boolean {
  return blockedUntil(record) <= now && usesAtMost(record, 0, now);
}

/** The capacity that the key was last charged under. */
export function capacityOf(record: i32): f64 {
  const own = loadFloat(record + RECORD_CAPACITY);
  return own === 0 ? loadFloat(seat + CAPACITY) : own;
}

/** The limit at which a bucket refills. Other algorithms have no use for it. */
export function rateOf(record: i32): f64 {
  return isBucket() ? bucket.rateOf(record) : 0;
}

/** The cost that counts against the key, rounded up. */
export function used(record: i32, now: f64): f64 {
  if (isBucket()) return bucket.used(record);
  if (algorithm === FIXED_WINDOW) return fixedWindow.used(record, now);
  if (algorithm === SLIDING_WINDOW) return slidingWindow.used(record);
  if (algorithm === SLIDING_LOG) return slidingLog.used(record, now);
  return permits.used(record);
}

export function usesAtMost(record: i32, use: f64, now: f64): boolean {
  return isBucket() ? bucket.usesAtMost(record, use) : used(record, now) <= use;
}

/** The wait until the key's use has fallen to `use`. Time returns no permits, so for them it is zero. */
export function ticksUntil(record: i32, use: f64, rate: f64, now: f64): f64 {
  if (isBucket()) return bucket.ticksUntil(record, use, rate);
  if (algorithm === FIXED_WINDOW) return fixedWindow.ticksUntil(record, use, now);
  if (algorithm === SLIDING_WINDOW) return slidingWindow.ticksUntil(record, use, now);
  if (algorithm === SLIDING_LOG) return slidingLog.ticksUntil(record, use, now);
  return 0;
}

/** Copies a state, brought up to now, and adds `amount`. False if a sliding log needs a new body for that. */
export function charge(from: i32, to: i32, amount: f64, now: f64): boolean {
  if (algorithm === SLIDING_LOG) return slidingLog.charge(from, to, amount, now);
  if (algorithm === LEAKY_BUCKET) pour(from, to, amount);
  else if (isBucket()) bucket.charge(from, to, amount);
  else if (algorithm === FIXED_WINDOW) fixedWindow.charge(from, to, amount, now);
  else if (algorithm === SLIDING_WINDOW) slidingWindow.charge(from, to, amount);
  else permits.charge(from, to, amount);
  return true;
}

/** Takes `amount` off `record`, a fresh copy of `from`, if the charge made at `chargedStamp` still counts. False as for `charge`. */
export function refund(from: i32, record: i32, amount: f64, chargedStamp: f64, now: f64): boolean {
  if (algorithm === SLIDING_LOG) return slidingLog.refund(from, record, amount, chargedStamp, now);
  if (isBucket()) refundToBucket(record, amount, now - chargedStamp, now);
  else if (algorithm === FIXED_WINDOW) fixedWindow.refund(record, amount);
  else if (algorithm === SLIDING_WINDOW) slidingWindow.refund(record, amount, chargedStamp);
  else permits.refund(record, amount);
  return true;
}

function refundToBucket(record: i32, amount: f64, ticksSince: f64, now: f64): void {
  const lowest = lowestSinceCharge(record, ticksSince);
  const units = Math.min(lowest, amount * loadFloat(WINDOW_TICKS));
  // By tokens where it can, which is exact at any size. A level below zero counts as zero.
  const isWhole = units === amount * loadFloat(WINDOW_TICKS) || units === bucket.unitsAhead(record + bucket.EMPTY_AT);
  if (isWhole) charge(record, record, -amount, now);
  else if (algorithm === LEAKY_BUCKET) drainBy(record, units);
  else bucket.drainBy(record, units);
  lowerHistory(record, units, lowest - units);
}

/** Names the segment or entry that a fresh copy was charged in. */
export function stamp(record: i32, now: f64): f64 {
  return algorithm === SLIDING_WINDOW ? slidingWindow.stamp(record) : now;
}
