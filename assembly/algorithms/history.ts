// How much of a refund a bucket may take back. Had the true cost been charged at first, the bucket might have run empty
// since, and the drain of that time would have been lost. So the most is the lowest level since the charge.
//
// At 100 a minute: reserve 100, and 59.4 s later the level is 1. Take 99, and it is 100. The lowest was 1, so a refund
// of 100 gives back 1. Had the bucket been kept above 60 all along, it would give back 60.
//
// A charge's position is the cost that had been poured in by then. A later charge has a lowest level that is no lower,
// and higher by at most what was poured in between. So a few points (position, lowest level since) bound it for every
// charge, and the seven that say most are kept. A second bound needs no history: the charge itself, less all the drain
// since. Both err on the low side only.
import { atomicLoadInt, atomicStoreInt, grow, loadFloat, loadInt, seat, storeFloat, storeInt } from 'machine';
import {
  CALL_LIMIT,
  HISTORY_BYTES,
  HISTORY_POOL,
  POOL_AT,
  POOL_BACKED,
  POOL_HANDED_OUT,
  POOL_SIZE,
  RECEIPT_HELD,
  RECEIPT_POSITION,
  RECORD_LIFE,
  RECORD_NUMBER,
  WINDOW_TICKS,
} from '../layout';
import { EMPTY_AT, rateOf, unitsAhead } from './bucket';

// The two low bits of a record's life.
export const HISTORY_BITS: i32 = 3;
/** Nothing has been charged since the charge that began it, whose position is 0. That takes no memory. */
const JUST_BEGUN: i32 = 0;
export const NO_HISTORY: i32 = 1;
const STORED: i32 = 2;
/** There was no memory for it. Another cannot begin in this life, since its positions would be taken for this one's. */
const LOST: i32 = 3;

const POURED: i32 = 0;
const FASTEST_RATE: i32 = 8;
const POINTS: i32 = 16;
const POINT_BYTES: i32 = 16;
const LOWEST: i32 = 8;
/** Past this, positions would not be exact. */
const MOST_POURED: f64 = 4503599627370496; // 2^52

function stateOf(record: i32): i32 {
  return loadInt(record + RECORD_LIFE) & HISTORY_BITS;
}

function setState(record: i32, state: i32): void {
  storeInt(record + RECORD_LIFE, (loadInt(record + RECORD_LIFE) & ~HISTORY_BITS) | state);
}

function historyOf(record: i32): i32 {
  return loadInt(HISTORY_POOL + POOL_AT) + loadInt(record + RECORD_NUMBER) * HISTORY_BYTES;
}

function hasMemory(record: i32): boolean {
  const number = loadInt(record + RECORD_NUMBER);
  while (number >= atomicLoadInt(HISTORY_POOL + POOL_BACKED)) {
    atomicStoreInt(HISTORY_POOL + POOL_HANDED_OUT, number);
    if (grow(HISTORY_POOL) === 0) return false;
  }
  return true;
}

export function beginHistory(record: i32): void {
  if (stateOf(record) === NO_HISTORY && loadInt(HISTORY_POOL + POOL_SIZE) !== 0) setState(record, JUST_BEGUN);
}

/** The position of the latest charge. */
export function positionOf(record: i32): f64 {
  if (stateOf(record) === STORED) return loadFloat(historyOf(record) + POURED);
  return stateOf(record) === JUST_BEGUN ? 0 : -Infinity;
}

/** Gives `to`, which has the life of `from`, the history of `from` up to now. `poured` is what the call adds, if it tries to. */
export function carryHistory(from: i32, to: i32, triesToCharge: boolean, poured: f64): void {
  const isStored = stateOf(to) === STORED;
  if (!isStored && !(stateOf(to) === JUST_BEGUN && triesToCharge)) return;
  const position = isStored ? loadFloat(historyOf(from) + POURED) : 0;
  const isKept = position < MOST_POURED && hasMemory(to);
  setState(to, isKept ? STORED : LOST);
  if (!isKept) return;

  const history = historyOf(to);
  const level = unitsAhead(from + EMPTY_AT);
  storeFloat(history + POURED, position + poured);
  storeFloat(history + FASTEST_RATE, Math.max(rateOf(from), isStored ? loadFloat(historyOf(from) + FASTEST_RATE) : 0));
  for (let point = POINTS; point < HISTORY_BYTES; point += POINT_BYTES) {
    storeFloat(history + point, isStored ? loadFloat(historyOf(from) + point) : 0);
    storeFloat(history + point + LOWEST, isStored ? lower(level, loadFloat(historyOf(from) + point + LOWEST)) : 0);
  }
  if (poured > 0) addPoint(history, position, level);
}

function lower(a: f64, b: f64): f64 {
  return a < b ? a : b;
}

function higher(a: f64, b: f64): f64 {
  return a > b ? a : b;
}

/** What a point says of the lowest level since the charge at `position`. */
function boundFrom(pointsPosition: f64, pointsLowest: f64, position: f64): f64 {
  return pointsLowest - higher(0, pointsPosition - position) * loadFloat(WINDOW_TICKS);
}

/** It takes the place of the point that adds least to what its neighbours say. The newest always stays. */
function addPoint(history: i32, position: f64, level: f64): void {
  const last = history + HISTORY_BYTES - POINT_BYTES;
  let dropped = last;
  let leastLoss: f64 = Infinity;
  let lowestBefore: f64 = 0;
  for (let point = history + POINTS; point <= last; point += POINT_BYTES) {
    const next = point + POINT_BYTES;
    const fromNext =
      point === last
        ? boundFrom(position, level, loadFloat(point))
        : boundFrom(loadFloat(next), loadFloat(next + LOWEST), loadFloat(point));
    const loss = loadFloat(point + LOWEST) - higher(lowestBefore, fromNext);
    if (loss < leastLoss) {
      leastLoss = loss;
      dropped = point;
    }
    lowestBefore = loadFloat(point + LOWEST);
  }
  for (let at = dropped; at < last; at += 8) storeFloat(at, loadFloat(at + POINT_BYTES));
  storeFloat(last, position);
  storeFloat(last + LOWEST, level);
}

/** The level has been no lower than this since the charge of the seat's receipt. `record` is a fresh copy. */
export function lowestSinceCharge(record: i32, ticksSince: f64): f64 {
  const position = loadFloat(seat + RECEIPT_POSITION);
  const level = unitsAhead(record + EMPTY_AT);
  let rate = higher(rateOf(record), loadFloat(seat + CALL_LIMIT));
  let lowest: f64 = stateOf(record) === JUST_BEGUN ? boundFrom(0, level, position) : 0;
  if (stateOf(record) === STORED) {
    const history = historyOf(record);
    rate = higher(rate, loadFloat(history + FASTEST_RATE));
    lowest = boundFrom(loadFloat(history + POURED), level, position);
    for (let point = history + POINTS; point < history + HISTORY_BYTES; point += POINT_BYTES) {
      lowest = higher(lowest, boundFrom(loadFloat(point), loadFloat(point + LOWEST), position));
    }
  }
  const ownUnits = loadFloat(seat + RECEIPT_HELD) * loadFloat(WINDOW_TICKS) - ticksSince * rate;
  return higher(0, lower(level, higher(lowest, ownUnits)));
}

/** A refund lowers every level since its charge, to `lowestLeft` at the lowest. */
export function lowerHistory(record: i32, refundedUnits: f64, lowestLeft: f64): void {
  if (stateOf(record) !== STORED) return;
  const history = historyOf(record);
  for (let point = history + POINTS; point < history + HISTORY_BYTES; point += POINT_BYTES) {
    const lowest = loadFloat(point + LOWEST);
    const isEarlier = loadFloat(point) < loadFloat(seat + RECEIPT_POSITION);
    storeFloat(point + LOWEST, isEarlier ? lower(lowest, lowestLeft) : higher(0, lowest - refundedUnits));
  }
}
