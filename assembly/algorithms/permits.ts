// The counter behind `concurrency`. A record lists a count for each holding thread, and only those whose holder id
// still owns its seat are in flight. So the one write that frees a dead thread's seat returns all its permits.
import { atomicLoadInt, loadFloat, loadInt, seat, storeInt, toFloat, toInt } from 'machine';
import {
  CAPACITY,
  HOLDER,
  HOLDING_BYTES,
  HOLDINGS_IN_RECORD,
  PLANE_BYTES,
  PLANES_AT,
  POOL_SEATS,
  RECORD_POOL,
  RECORD_STATE,
  RECORDS_AT,
  SEAT_COUNT,
  SEAT_OWNERS,
} from '../layout';

const LENGTH: i32 = RECORD_STATE;
const FIRST_HOLDING: i32 = RECORD_STATE + 8;
const HOLDING_COUNT: i32 = 4;

/**
 * The first holdings are in the record. Each further one lies in a plane of its own, with those of all other
 * records, so a plane's pages stay untouched until that many threads hold one key. A record is eight times as
 * large as a holding.
 */
function holding(record: i32, index: i32): i32 {
  if (index < HOLDINGS_IN_RECORD) return record + FIRST_HOLDING + index * HOLDING_BYTES;
  return (
    loadInt(PLANES_AT) + (index - HOLDINGS_IN_RECORD) * loadInt(PLANE_BYTES) + ((record - loadInt(RECORDS_AT)) >> 3)
  );
}

/** Only so many planes have memory. */
function seatsInUse(): i32 {
  return atomicLoadInt(RECORD_POOL + POOL_SEATS);
}

function isAlive(holder: i32): boolean {
  return atomicLoadInt(SEAT_OWNERS + ((holder & (SEAT_COUNT - 1)) << 3)) === holder;
}

export function used(record: i32): f64 {
  let total: f64 = 0;
  for (let index = loadInt(record + LENGTH) - 1; index >= 0; index--) {
    const at = holding(record, index);
    if (isAlive(loadInt(at))) total += toFloat(loadInt(at + HOLDING_COUNT));
  }
  return total;
}

/** Puts this thread's holding first, and drops those that are empty or dead. */
export function charge(from: i32, to: i32, amount: f64): void {
  const ownHolder = loadInt(seat + HOLDER);
  let ownCount = toInt(amount);
  let length = 1;
  for (let index = loadInt(from + LENGTH) - 1; index >= 0; index--) {
    const at = holding(from, index);
    const holder = loadInt(at);
    const count = loadInt(at + HOLDING_COUNT);
    if (holder === ownHolder) ownCount += count;
    // A torn read can show one holder twice, hence the bound.
    else if (count > 0 && length < seatsInUse() && isAlive(holder)) storeHolding(holding(to, length++), holder, count);
  }
  storeHolding(holding(to, 0), ownHolder, ownCount);
  storeInt(to + LENGTH, length);
}

function storeHolding(at: i32, holder: i32, count: i32): void {
  storeInt(at, holder);
  storeInt(at + HOLDING_COUNT, count);
}

export function refund(record: i32, amount: f64): void {
  const ownCount = record + FIRST_HOLDING + HOLDING_COUNT;
  storeInt(ownCount, loadInt(ownCount) - toInt(amount));
}

// Permits that one thread alone holds fit the cell's word: its holder id times PACKED_COUNTS, plus its count.
const PACKED_COUNTS: f64 = 1048576; // 2^20
const HALF_OF_HOLDERS: f64 = 2147483648; // 2^31

/** This thread's payload with a count of 0. */
function ownPayload(): f64 {
  return (toFloat(loadInt(seat + HOLDER)) + HALF_OF_HOLDERS) * PACKED_COUNTS;
}

/** Of a record that this thread has just written. Negative if it does not fit. */
export function pack(record: i32): f64 {
  const count = toFloat(loadInt(record + FIRST_HOLDING + HOLDING_COUNT));
  if (loadInt(record + LENGTH) !== 1 || count < 0 || count >= PACKED_COUNTS) return -1;
  return count === 0 ? 0 : ownPayload() + count;
}

export function unpack(payload: f64, record: i32): void {
  const holder = Math.floor(payload / PACKED_COUNTS);
  storeHolding(record + FIRST_HOLDING, toInt(holder - HALF_OF_HOLDERS), toInt(payload - holder * PACKED_COUNTS));
  storeInt(record + LENGTH, 1);
}

/** The payload with `change` added, if that fits and no other thread holds the key. Else negative. */
export function packedAfter(payload: f64, change: f64): f64 {
  const before: f64 = payload === 0 ? 0 : payload - ownPayload();
  const count = before + change;
  if (before < 0 || before >= PACKED_COUNTS || count < 0 || count >= PACKED_COUNTS) return -1;
  if (change > 0 && count > loadFloat(seat + CAPACITY)) return -1;
  return count === 0 ? 0 : ownPayload() + count;
}
