// A ring of counters, one for each segment of the window. Segments are numbered from the Unix epoch.
import { copyFloats, loadFloat, loadInt, seat, storeFloat, storeInt, toFloat, toInt } from 'machine';
import {
  CAPACITY,
  ORIGIN,
  PACKED_UNUSED,
  RECORD_STATE,
  RING_LENGTH,
  SEGMENT,
  SLIDING_WINDOW_BYTES,
  WINDOW_TICKS,
} from '../layout';

const NEWEST_SEGMENT: i32 = RECORD_STATE;
const TOTAL: i32 = NEWEST_SEGMENT + 8;
const NEWEST_POSITION: i32 = TOTAL + 8;
const COUNTERS: i32 = SLIDING_WINDOW_BYTES;

function segmentCount(): f64 {
  return toFloat(loadInt(RING_LENGTH));
}

// Whole windows are split off first, here and below, to keep each product exact.
export function enterMoment(now: f64): void {
  const windowTicks = loadFloat(WINDOW_TICKS);
  const windows = Math.floor(now / windowTicks);
  const within = Math.floor(((now - windows * windowTicks) * segmentCount()) / windowTicks);
  storeFloat(seat + SEGMENT, windows * segmentCount() + within);
}

function startOf(segment: f64): f64 {
  const windowTicks = loadFloat(WINDOW_TICKS);
  const windows = Math.floor(segment / segmentCount());
  return windows * windowTicks + Math.ceil(((segment - windows * segmentCount()) * windowTicks) / segmentCount());
}

function after(position: i32): i32 {
  return position + 1 < loadInt(RING_LENGTH) ? position + 1 : 0;
}

function counter(record: i32, position: i32): i32 {
  return record + COUNTERS + (position << 3);
}

/** How many of the record's oldest segments have left the window. */
function segmentsPassed(record: i32): i32 {
  const passed = loadFloat(seat + SEGMENT) - loadFloat(record + NEWEST_SEGMENT);
  if (passed <= 0) return 0;
  return passed < segmentCount() ? toInt(passed) : loadInt(RING_LENGTH);
}

function isSpent(record: i32): boolean {
  return loadFloat(record + TOTAL) === 0 || segmentsPassed(record) === loadInt(RING_LENGTH);
}

export function used(record: i32): f64 {
  if (isSpent(record)) return 0;
  let total = loadFloat(record + TOTAL);
  let position = loadInt(record + NEWEST_POSITION);
  for (let left = segmentsPassed(record); left > 0; left--) {
    position = after(position);
    total -= loadFloat(counter(record, position));
  }
  return total;
}

export function ticksUntil(record: i32, use: f64, now: f64): f64 {
  if (used(record) <= use) return 0;
  let total = loadFloat(record + TOTAL);
  let position = loadInt(record + NEWEST_POSITION);
  let steps: f64 = 0;
  while (total > use && steps < segmentCount()) {
    position = after(position);
    total -= loadFloat(counter(record, position));
    steps += 1;
  }
  return startOf(loadFloat(record + NEWEST_SEGMENT) + steps) - now;
}

export function charge(from: i32, to: i32, amount: f64): void {
  const length = loadInt(RING_LENGTH);
  let total: f64 = 0;
  let position = 0;
  if (isSpent(from)) {
    for (let index = 0; index < length; index++) storeFloat(counter(to, index), 0);
  } else {
    copyFloats(to + COUNTERS, from + COUNTERS, length);
    total = loadFloat(from + TOTAL);
    position = loadInt(from + NEWEST_POSITION);
    for (let left = segmentsPassed(from); left > 0; left--) {
      position = after(position);
      total -= loadFloat(counter(to, position));
      storeFloat(counter(to, position), 0);
    }
  }
  storeFloat(counter(to, position), loadFloat(counter(to, position)) + amount);
  storeFloat(to + TOTAL, total + amount);
  storeFloat(to + NEWEST_SEGMENT, loadFloat(seat + SEGMENT));
  storeInt(to + NEWEST_POSITION, position);
}

export function refund(record: i32, amount: f64, chargedSegment: f64): void {
  const age = stamp(record) - chargedSegment;
  if (age >= segmentCount()) return;
  const position = loadInt(record + NEWEST_POSITION) - toInt(age);
  const charged = counter(record, position < 0 ? position + loadInt(RING_LENGTH) : position);
  const returned = Math.min(amount, loadFloat(charged));
  storeFloat(charged, loadFloat(charged) - returned);
  storeFloat(record + TOTAL, loadFloat(record + TOTAL) - returned);
}

export function stamp(record: i32): f64 {
  return loadFloat(record + NEWEST_SEGMENT);
}

/** Here and below, segments are counted from the record's oldest. */
export function lastTickOf(record: i32, index: i32): f64 {
  return startOf(stamp(record) - segmentCount() + toFloat(index) + 2) - 1;
}

export function countOf(record: i32, index: i32): f64 {
  return loadFloat(counter(record, (loadInt(record + NEWEST_POSITION) + 1 + index) % loadInt(RING_LENGTH)));
}

// A key with a few calls fits the cell's word. From the top: its newest segment, counted from the limiter's first, in
// 22 bits; that segment's count in 14; and two older counts of 4 bits, each after 4 bits for its age.
const OLDER_COUNTS: f64 = 16;
const OLDER_ENTRIES: f64 = 256;
const PACKED_PER_CALL: f64 = 65536; // 256^2
const PACKED_PER_SEGMENT: f64 = 1073741824; // 2^30
const PACKED_SEGMENTS: f64 = 4194304; // 2^22
/** The ages fit, and so does the ring where a key is unpacked. */
const MOST_PACKED_RING: i32 = 16;

function firstSegment(): f64 {
  // A window early, for counts that were restored.
  return (Math.floor(loadFloat(ORIGIN) / loadFloat(WINDOW_TICKS)) - 1) * segmentCount();
}

/** The payload of a key that has used nothing, as of this tick. Negative if no key fits now. */
export function unusedPayload(): f64 {
  const segment = loadFloat(seat + SEGMENT) - firstSegment();
  const fits = segment >= 0 && segment < PACKED_SEGMENTS && loadInt(RING_LENGTH) <= MOST_PACKED_RING;
  return fits ? segment * PACKED_PER_SEGMENT : -1;
}

function before(position: i32): i32 {
  return (position > 0 ? position : loadInt(RING_LENGTH)) - 1;
}

/** Of a record that has just been written. Negative if it does not fit. */
export function pack(record: i32): f64 {
  let position = loadInt(record + NEWEST_POSITION);
  const newest = loadFloat(counter(record, position));
  let left = loadFloat(record + TOTAL) - newest;
  if (loadFloat(seat + PACKED_UNUSED) < 0 || newest * PACKED_PER_CALL >= PACKED_PER_SEGMENT || left >= 2 * OLDER_COUNTS)
    return -1;
  let older: f64 = 0;
  for (let age: f64 = 1; left > 0 && age < segmentCount(); age += 1) {
    position = before(position);
    const count = loadFloat(counter(record, position));
    if (count === 0) continue;
    if (count >= OLDER_COUNTS || older >= OLDER_ENTRIES) return -1;
    older = older * OLDER_ENTRIES + age * OLDER_COUNTS + count;
    left -= count;
  }
  return loadFloat(seat + PACKED_UNUSED) + newest * PACKED_PER_CALL + older;
}

function unpackOlder(record: i32, entry: f64): f64 {
  const age = Math.floor(entry / OLDER_COUNTS);
  if (age > 0) storeFloat(counter(record, loadInt(RING_LENGTH) - toInt(age)), entry - age * OLDER_COUNTS);
  return entry - age * OLDER_COUNTS;
}

export function unpack(payload: f64, record: i32): void {
  const segment = Math.floor(payload / PACKED_PER_SEGMENT);
  const newest = Math.floor((payload - segment * PACKED_PER_SEGMENT) / PACKED_PER_CALL);
  const older = payload - segment * PACKED_PER_SEGMENT - newest * PACKED_PER_CALL;
  const first = Math.floor(older / OLDER_ENTRIES);
  for (let index = loadInt(RING_LENGTH) - 1; index > 0; index--) storeFloat(counter(record, index), 0);
  storeFloat(counter(record, 0), newest);
  storeFloat(record + TOTAL, newest + unpackOlder(record, first) + unpackOlder(record, older - first * OLDER_ENTRIES));
  storeFloat(record + NEWEST_SEGMENT, firstSegment() + segment);
  storeInt(record + NEWEST_POSITION, 0);
}

function countIn(entries: f64): f64 {
  return entries - Math.floor(entries / OLDER_COUNTS) * OLDER_COUNTS;
}

/** The payload with `cost` added, if that fits and the key was last charged in this segment. Else negative. */
export function packedAfter(payload: f64, cost: f64): f64 {
  const inSegment = payload - loadFloat(seat + PACKED_UNUSED);
  const newest = Math.floor(inSegment / PACKED_PER_CALL) + cost;
  const total = newest + countIn(inSegment) + countIn(Math.floor(inSegment / OLDER_ENTRIES));
  const isCurrent = inSegment >= 0 && loadFloat(seat + PACKED_UNUSED) >= 0;
  const fits = newest * PACKED_PER_CALL < PACKED_PER_SEGMENT && total <= loadFloat(seat + CAPACITY);
  return isCurrent && fits ? payload + cost * PACKED_PER_CALL : -1;
}
