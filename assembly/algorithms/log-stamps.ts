// How a sliding log keeps its timestamps, oldest first: the stored stamps, and then the run, which is the newest stamp with
// a count. A few stored stamps lie in the record itself, and more in a body that the key's records share in turn.
//
// A charge at a later tick stores the run and begins its own. Into a body that is an append, made before the swap. It
// is safe because the run is already the key's: every thread that appends it writes the same stamps to the same places.
// Anything else, such as a refund or a body that is used up, copies the stamps that still count to a new body.
//
// Where it takes less room, a copy stores runs instead: each stamp once, with the number of units before it. So memory
// goes by calls, whatever they cost. Callers see units either way.
import {
  atomicStoreInt,
  copyFloats,
  least,
  loadFloat,
  loadInt,
  loadWord,
  seat,
  storeFloat,
  storeInt,
  toFloat,
  toInt,
} from 'machine';
import {
  BODY_IN_USE,
  BODY_LENGTH,
  BODY_STAMPS,
  HAS_NEW_ENCODINGS,
  READ_CELL,
  READ_WORD,
  RECORD_BYTES,
  RECORD_STATE,
  RING_LENGTH,
  SLIDING_LOG_BYTES,
  SPARE_BODY,
  WANTED_STAMPS,
  WINDOW_TICKS,
} from '../layout';
import { NO_CHUNK, wordAt } from '../table/cell';

export const SPILL_COUNT: i32 = RECORD_STATE;
export const SPILL_STAMP: i32 = SPILL_COUNT + 8;
export const RUN_STAMP: i32 = SPILL_STAMP + 8;
export const RUN_COUNT: i32 = RUN_STAMP + 8;
const STORED: i32 = RUN_COUNT + 4;
const BODY: i32 = STORED + 4;
/** How many units of the body come before the stored ones, with IN_RUNS. */
const FIRST: i32 = BODY + 4;
const OWN_STAMPS: i32 = SLIDING_LOG_BYTES;

const IN_RUNS: i32 = 1 << 29;
export const MOST_UNITS: i32 = IN_RUNS >> 1;
// A stored run is two floats. One that has not been written yet starts at Infinity.
const RUN_BYTES: i32 = 16;
const RUN_START: i32 = 8;

// The stamps of the record that `open` was last called on, which each function that takes a record does first.
// They are read out together, so that those of a torn record stay inside its body.
let stampsAt: i32 = 0;
let skipped: i32 = 0;
/** 0 unless they are stored in runs. */
let runSlots: i32 = 0;
export let stored: i32 = 0;
export let total: i32 = 0;
export let runStamp: f64 = 0;
let body: i32 = 0;

export function bodyOf(record: i32): i32 {
  return loadInt(record + BODY);
}

export function ownStamps(): i32 {
  return (loadInt(RECORD_BYTES) - OWN_STAMPS) >> 3;
}

/** Returns the number of stamps, expired ones too. */
export function open(record: i32): i32 {
  body = bodyOf(record);
  const length = body === NO_CHUNK ? ownStamps() : loadInt(body + BODY_LENGTH);
  const first = loadInt(record + FIRST);
  stampsAt = body === NO_CHUNK ? record + OWN_STAMPS : body + BODY_STAMPS;
  runSlots = first < IN_RUNS ? 0 : length >> 1;
  skipped = first < IN_RUNS ? least(first, length) : first - IN_RUNS;
  stored = first < IN_RUNS ? least(loadInt(record + STORED), length - skipped) : loadInt(record + STORED);
  total = stored + loadInt(record + RUN_COUNT);
  runStamp = loadFloat(record + RUN_STAMP);
  return total;
}

/** The stored run that a unit is in. */
function slotOf(index: i32): i32 {
  let low = 0;
  let high = runSlots - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (loadFloat(stampsAt + middle * RUN_BYTES + RUN_START) <= toFloat(skipped + index)) low = middle;
    else high = middle - 1;
  }
  return low;
}

export function stampAt(index: i32): f64 {
  if (index >= stored) return runStamp;
  return loadFloat(stampsAt + (runSlots === 0 ? (skipped + index) << 3 : slotOf(index) * RUN_BYTES));
}

/** The index after those that were charged together with this one. */
export function endOfRun(index: i32): i32 {
  if (index >= stored) return total;
  let end = index + 1;
  if (runSlots === 0) {
    while (end < stored && stampAt(end) === stampAt(index)) end++;
    return end;
  }
  const next = slotOf(index) + 1;
  const start = next < runSlots ? loadFloat(stampsAt + next * RUN_BYTES + RUN_START) - toFloat(skipped) : Infinity;
  return toInt(Math.max(toFloat(end), Math.min(start, toFloat(stored))));
}

/** The index of the first stamp later than `tick`. It is nearly always among the first, so the search widens from there. */
export function firstAfter(tick: f64): i32 {
  let low = 0;
  let high = 0;
  while (high < total && stampAt(high) <= tick) {
    low = high + 1;
    high = least(2 * low, total);
  }
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stampAt(middle) > tick) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function firstLive(now: f64): i32 {
  const endedAt = now - loadFloat(WINDOW_TICKS);
  const firstAt = stampsAt + (skipped << 3);
  // Mostly one stamp at most has ended since the last charge.
  if (runSlots === 0 && stored > 1 && loadFloat(firstAt + 8) > endedAt) return loadFloat(firstAt) > endedAt ? 0 : 1;
  return firstAfter(endedAt);
}

export function canAppend(first: i32, end: i32): boolean {
  if (body === NO_CHUNK || first >= stored) return false;
  if (runSlots === 0) return skipped + end <= loadInt(body + BODY_LENGTH);
  return end === stored || (slotOf(stored - 1) + 1 < runSlots && skipped + end < IN_RUNS);
}

/** Keeps the open record's body from being handed out again. False if the key has changed, and that came too late. */
function holdBody(): boolean {
  atomicStoreInt(seat + BODY_IN_USE, body);
  return wordAt(loadInt(seat + READ_CELL)) === loadWord(seat + READ_WORD);
}

/** Keeps the stamps of a record's copy readable, provided that the key is then found unchanged. */
export function keepStamps(record: i32): void {
  open(record);
  holdBody();
}

export function append(to: i32, first: i32, end: i32): void {
  if (end > stored && holdBody()) {
    // A run is stored with its start and not its count, which two threads can see differently.
    if (runSlots === 0) copyUnits(stampsAt + ((skipped + stored) << 3), stored, end);
    else storeRun(stampsAt + least(slotOf(stored - 1) + 1, runSlots - 1) * RUN_BYTES, runStamp, skipped + stored);
  }
  storeInt(to + BODY, body);
  storeInt(to + FIRST, skipped + first + (runSlots === 0 ? 0 : IN_RUNS));
  storeInt(to + STORED, end - first);
}

function storeRun(at: i32, stamp: f64, start: i32): void {
  storeFloat(at, stamp);
  storeFloat(at + RUN_START, toFloat(start));
}

function runsIn(first: i32, end: i32): i32 {
  let runs = 0;
  let index = first;
  // Most logs have a run for each stamp, which this loop counts quickly.
  if (runSlots === 0 && first < least(stored, end)) {
    const lastAt = stampsAt + ((skipped + least(stored, end) - 1) << 3);
    for (let at = stampsAt + ((skipped + first) << 3); at < lastAt; at += 8)
      if (loadFloat(at) !== loadFloat(at + 8)) runs++;
    index = least(stored, end) - 1;
  }
  for (; index < end; index = endOfRun(index)) runs++;
  return runs;
}

/** With at least a quarter to spare, each stamp is copied about four times in its life, whatever the limit. */
function lengthFor(floats: i32): i32 {
  const longest = loadInt(RING_LENGTH) + (loadInt(RING_LENGTH) >> 2);
  return floats > longest ? floats : least(2 * floats, longest);
}

/** Counting runs reads every stamp, so a log of plain stamps does it only when it would grow. */
function mayUseRuns(count: i32): boolean {
  if (count <= ownStamps() || loadInt(HAS_NEW_ENCODINGS) === 0) return false;
  return runSlots !== 0 || body === NO_CHUNK || lengthFor(count) > loadInt(body + BODY_LENGTH);
}

/** Stores the units from `first` to `end`, less those from `cutFrom` to `cutTo`. False if they need a body that the seat lacks. */
export function storeCopy(record: i32, first: i32, cutFrom: i32, cutTo: i32, end: i32): boolean {
  const count = cutFrom - first + end - cutTo;
  const floats = mayUseRuns(count) ? least(count, 2 * (runsIn(first, cutFrom) + runsIn(cutTo, end))) : count;
  const spareBody = floats > ownStamps() ? loadInt(seat + SPARE_BODY) : NO_CHUNK;
  const length = spareBody === NO_CHUNK ? ownStamps() : loadInt(spareBody + BODY_LENGTH);
  if (length < floats) {
    storeInt(seat + WANTED_STAMPS, lengthFor(floats));
    return false;
  }
  storeInt(record + BODY, spareBody);
  storeInt(record + FIRST, floats < count ? IN_RUNS : 0);
  storeInt(record + STORED, count);
  const at = spareBody === NO_CHUNK ? record + OWN_STAMPS : spareBody + BODY_STAMPS;
  if (floats < count) copyRuns(at, at + (length >> 1) * RUN_BYTES, first, cutFrom, cutTo, end);
  else {
    copyUnits(at, first, cutFrom);
    if (cutTo < end) copyUnits(at + ((cutFrom - first) << 3), cutTo, end);
  }
  return true;
}

function copyUnits(at: i32, first: i32, end: i32): void {
  const plainEnd = runSlots === 0 && first < stored ? least(stored, end) : first;
  copyFloats(at, stampsAt + ((skipped + first) << 3), plainEnd - first);
  for (let index = plainEnd; index < end; index++) storeFloat(at + ((index - first) << 3), stampAt(index));
}

function copyRuns(slotsAt: i32, slotsEnd: i32, first: i32, cutFrom: i32, cutTo: i32, end: i32): void {
  let index = first === cutFrom ? cutTo : first;
  for (let at = slotsAt; at < slotsEnd; at += RUN_BYTES) {
    if (index >= end) storeFloat(at + RUN_START, Infinity);
    else {
      const next = endOfRun(index);
      storeRun(at, stampAt(index), index - first - (index < cutFrom ? 0 : cutTo - cutFrom));
      index = index < cutFrom && next >= cutFrom ? cutTo : next;
    }
  }
}
