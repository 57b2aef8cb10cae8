// A slot's mark says what it holds:
//
//   0          never used; nothing was ever placed past it on any probe path
//   1          vacant
//   tag        claimed by a thread that is inserting a key with this tag (2 to 127)
//   128 + tag  live
//
// Every swap raises the version, so a version read before the entry vouches for the entry and for its record.
import { atomicLoadInt, commitSlot, fenceOn, seat, swapSlot } from 'machine';
import { FENCE, RECORDS_HANDED_OUT, SLOT_VERSION, SPARE } from '../layout';
import { recordAt, spareNumber } from '../record';

export const NO_SLOT: i32 = 0;
export const VACANT: i32 = 1;
export const LIVE: i32 = 128;
const RECORD_MASK: i32 = 0xffffff;

export function loadVersion(slot: i32): i32 {
  return atomicLoadInt(slot + SLOT_VERSION);
}

export function loadEntry(slot: i32): i32 {
  return atomicLoadInt(slot);
}

export function markOf(entry: i32): i32 {
  return entry >>> 24;
}

export function withMark(entry: i32, mark: i32): i32 {
  return (mark << 24) | (entry & RECORD_MASK);
}

export function recordOf(entry: i32): i32 {
  return recordAt(entry & RECORD_MASK);
}

export function fence(): void {
  fenceOn(seat + FENCE);
}

/** Was everything read from the slot's record since `version` was loaded really that record? */
export function isUnchanged(slot: i32, version: i32): boolean {
  fence();
  return loadVersion(slot) === version;
}

export function remark(slot: i32, version: i32, entry: i32, mark: i32): boolean {
  return swapSlot(slot, version, entry, withMark(entry, mark));
}

/** Makes the spare the slot's live record. The record it replaces is the new spare, or an unused one if there was none. */
export function commit(slot: i32, version: i32, entry: i32, tag: i32): boolean {
  const newEntry = withMark(spareNumber(), LIVE | tag);
  return commitSlot(slot, version, entry, newEntry, seat + SPARE, entry & RECORD_MASK, RECORDS_HANDED_OUT);
}
