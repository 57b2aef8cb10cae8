// The part of a record that all algorithms share.
import { copyWord, loadInt, loadLabel, loadLabelled, seat, storeLabelled } from 'machine';
import { usesAtMost } from './algorithms/index';
import { BLANK, EPOCH, HASH_LOW, RECORD_BYTES, RECORD_GUARD, RECORD_HASH, RECORDS_AT, SPARE } from './layout';

export function recordAt(number: i32): i32 {
  return loadInt(RECORDS_AT) + number * loadInt(RECORD_BYTES);
}

export function spareNumber(): i32 {
  return loadInt(seat + SPARE);
}

/** The record, or a blank one if it dates from before the last `clear`. Read the time first. */
export function current(record: i32): i32 {
  return loadLabel(record + RECORD_GUARD) === loadInt(seat + EPOCH) ? record : BLANK;
}

export function blockedUntil(record: i32): f64 {
  return loadLabelled(record + RECORD_GUARD);
}

export function isAtRest(record: i32, now: f64): boolean {
  return blockedUntil(record) <= now && usesAtMost(record, 0, now);
}

/** Makes a record the staged key's own. */
export function sign(record: i32, blockEnd: f64): void {
  copyWord(record + RECORD_HASH, seat + HASH_LOW);
  storeLabelled(record + RECORD_GUARD, blockEnd, loadInt(seat + EPOCH));
}
