// The state of a plain key of a bucket or a fixed window, as one whole number below 2^52 that lives in its cell.
//
//   bucket         (the reading at which it is empty - PACK_BASE) / PACK_UNIT
//   fixed window   (the window's end - ORIGIN) / PACK_UNIT * PACK_COUNTS + count
//
// In both, the payload is that of an unused key plus so much for each unit of cost, which lets one piece of code charge
// either in place. Permits and sliding windows have their own forms, beside their records. A state that does not fit exactly goes into a record, so packing never changes an answer.
import { algorithm, loadFloat, loadInt, seat, storeFloat, storeInt } from 'machine';
import { FIXED_WINDOW, LEAKY_BUCKET, PERMITS, SLIDING_LOG, SLIDING_WINDOW } from '../codes';
import {
  AMOUNT,
  CALL_CAPACITY,
  CAPACITY,
  DRAINED,
  EVICTS,
  HAS_NEW_ENCODINGS,
  KEY_TEXT,
  ORIGIN,
  PACK_BASE,
  PACK_COUNTS,
  PACK_UNIT,
  PACKED_PER_COST,
  PACKED_PER_TICK,
  PACKED_RESTS_BELOW,
  PACKED_UNUSED,
  PACKED_USE_BELOW,
  RATE,
  RECORD_BLOCKED_UNTIL,
  RECORD_CAPACITY,
  RECORD_LIFE,
  REST_TICKS,
  RETRY_TICKS,
  UNPACKED,
  USED,
  WINDOW_END,
  WINDOW_TICKS,
} from '../layout';
import { divideUp, exceeds, storeSum } from '../wide';
import { EMPTY_AT, hasOwnRate } from './bucket';
import { COUNT, ENDS_AT } from './fixed-window';
import { blockedUntil, isBucket } from './index';
import { forgetOutlet, hasOutletToKeep } from './leaky-queue';
import * as permits from './permits';
import * as slidingWindow from './sliding-window';

export const NOT_PACKED: f64 = -1;
const PAYLOADS: f64 = 4503599627370496; // 2^52

function packReading(reading: i32): f64 {
  const high = loadFloat(reading) - loadFloat(PACK_BASE);
  const low = loadFloat(reading + 8) - loadFloat(PACK_BASE + 8);
  const payload = divideUp(high, low, loadFloat(PACK_UNIT));
  const isExact = exceeds(high, low + 1, payload, loadFloat(PACK_UNIT));
  return isExact && payload >= 0 && payload < PAYLOADS ? payload : NOT_PACKED;
}

function packWindow(endsAt: f64, count: f64): f64 {
  const units = Math.floor((endsAt - loadFloat(ORIGIN)) / loadFloat(PACK_UNIT));
  const isExact = loadFloat(ORIGIN) + units * loadFloat(PACK_UNIT) === endsAt;
  const payload = units * loadFloat(PACK_COUNTS) + count;
  return isExact && units > 0 && payload < PAYLOADS ? payload : NOT_PACKED;
}

export function pack(record: i32, now: f64): f64 {
  if (algorithm === PERMITS) return loadInt(HAS_NEW_ENCODINGS) === 0 ? NOT_PACKED : permits.pack(record);
  if (algorithm === SLIDING_LOG || loadInt(record + RECORD_LIFE) !== 0 || blockedUntil(record) > now) return NOT_PACKED;
  // Only eviction asks under which capacity a key was charged.
  if (loadFloat(record + RECORD_CAPACITY) !== 0 && loadInt(EVICTS) !== 0) return NOT_PACKED;
  if (algorithm === SLIDING_WINDOW) return slidingWindow.pack(record);
  if (!isBucket()) {
    const count = loadFloat(record + COUNT);
    // A window whose count was refunded in full is over.
    if (count === 0) return 0;
    return count < loadFloat(PACK_COUNTS) ? packWindow(loadFloat(record + ENDS_AT), count) : NOT_PACKED;
  }
  if (hasOwnRate(record) || (algorithm === LEAKY_BUCKET && hasOutletToKeep(record))) return NOT_PACKED;
  return packReading(record + EMPTY_AT);
}

function withoutCount(payload: f64): f64 {
  return Math.floor(payload / loadFloat(PACK_COUNTS)) * loadFloat(PACK_COUNTS);
}

function endOf(unused: f64): f64 {
  return loadFloat(ORIGIN) + (unused / loadFloat(PACK_COUNTS)) * loadFloat(PACK_UNIT);
}

/** A ring needs more room than UNPACKED has. It takes that of the key's text, which has been hashed by now. */
function unpackRing(payload: f64): i32 {
  const record = seat + KEY_TEXT;
  storeInt(record + RECORD_LIFE, 0);
  storeFloat(record + RECORD_BLOCKED_UNTIL, 0);
  storeFloat(record + RECORD_CAPACITY, 0);
  slidingWindow.unpack(payload, record);
  return record;
}

/** Returns a record that lasts until the next call of this. */
export function unpack(payload: f64): i32 {
  if (algorithm === SLIDING_WINDOW) return unpackRing(payload);
  const record = seat + UNPACKED;
  if (algorithm === PERMITS) permits.unpack(payload, record);
  else if (isBucket()) {
    storeSum(record + EMPTY_AT, loadFloat(PACK_BASE), loadFloat(PACK_BASE + 8), payload, loadFloat(PACK_UNIT));
    forgetOutlet(record);
  } else {
    storeFloat(record + ENDS_AT, endOf(withoutCount(payload)));
    storeFloat(record + COUNT, payload - withoutCount(payload));
  }
  return record;
}

/** Works out the numbers for charging in place at this tick. Where that cannot be done, no use is low enough for it. */
export function enterPackedMoment(now: f64): void {
  const unit = loadFloat(PACK_UNIT);
  if (isBucket()) {
    const unused = packReading(seat + DRAINED);
    const perTick = loadFloat(seat + RATE) / unit;
    storeFloat(seat + PACKED_UNUSED, unused);
    storeFloat(seat + PACKED_RESTS_BELOW, unused);
    storeFloat(seat + PACKED_PER_COST, loadFloat(WINDOW_TICKS) / unit);
    storeFloat(seat + PACKED_PER_TICK, perTick);
    storeFloat(
      seat + PACKED_USE_BELOW,
      unused === NOT_PACKED || perTick !== Math.floor(perTick) ? 0 : PAYLOADS - unused,
    );
  } else if (algorithm === FIXED_WINDOW) {
    const unused = packWindow(loadFloat(seat + WINDOW_END), 0);
    storeFloat(seat + PACKED_UNUSED, unused);
    const unitsPassed = Math.max(0, Math.floor((now - loadFloat(ORIGIN)) / unit));
    storeFloat(seat + PACKED_RESTS_BELOW, (unitsPassed + 1) * loadFloat(PACK_COUNTS));
    storeFloat(seat + PACKED_PER_COST, 1);
    storeFloat(seat + PACKED_USE_BELOW, unused === NOT_PACKED ? 0 : loadFloat(PACK_COUNTS));
  } else if (algorithm === SLIDING_WINDOW) {
    storeFloat(seat + PACKED_UNUSED, loadInt(HAS_NEW_ENCODINGS) === 0 ? NOT_PACKED : slidingWindow.unusedPayload());
  }
}

/** The payload that the key would have if it had used nothing. */
export function packedUnused(payload: f64): f64 {
  if (isBucket() || payload < loadFloat(seat + PACKED_RESTS_BELOW)) return loadFloat(seat + PACKED_UNUSED);
  return withoutCount(payload);
}

export function packedCapacity(): f64 {
  return loadFloat(seat + CAPACITY) * loadFloat(seat + PACKED_PER_COST);
}

/** The key's use with the cost added. NOT_PACKED if that is too large, or if the cost is none or can never fit. */
export function packedUse(payload: f64, unused: f64, cost: f64): f64 {
  const before: f64 = payload < loadFloat(seat + PACKED_RESTS_BELOW) ? 0 : payload - unused;
  const use = before + cost * loadFloat(seat + PACKED_PER_COST);
  const isPlain = cost > 0 && cost <= loadFloat(seat + CAPACITY);
  return isPlain && use < loadFloat(seat + PACKED_USE_BELOW) ? use : NOT_PACKED;
}

/** `use` includes the cost, whether or not that passed. */
export function describePacked(unused: f64, use: f64, passed: boolean, now: f64): void {
  const perCost = loadFloat(seat + PACKED_PER_COST);
  const useLeft = passed ? use : use - loadFloat(seat + AMOUNT) * perCost;
  storeFloat(seat + CALL_CAPACITY, loadFloat(seat + CAPACITY));
  if (isBucket()) {
    const perTick = loadFloat(seat + PACKED_PER_TICK);
    storeFloat(seat + USED, Math.ceil(useLeft / perCost));
    storeFloat(seat + RETRY_TICKS, passed ? 0 : Math.ceil((use - packedCapacity()) / perTick));
    storeFloat(seat + REST_TICKS, Math.ceil(useLeft / perTick));
  } else {
    const ticksLeft = endOf(unused) - now;
    storeFloat(seat + USED, useLeft);
    storeFloat(seat + RETRY_TICKS, passed ? 0 : ticksLeft);
    storeFloat(seat + REST_TICKS, ticksLeft);
  }
}
