// A key's probe path: lines of eight slots, by double hashing over a prime number of lines.
import { isSameWord, loadInt, lowestBit, matchTag, scaleHash, seat } from 'machine';
import { HASH_HIGH, HASH_LOW, LINE_BYTES, LINE_COUNT, RECORD_HASH, SLOT_BYTES, SLOTS } from '../layout';
import { isUnchanged, LIVE, loadEntry, loadVersion, markOf, NO_SLOT, recordOf, remark, VACANT } from './slot';

/** At `maxKeys` about one line in five is full, so sixteen in a row are with odds below 10^-10. */
export const MAX_REACH_LINES: i32 = 16;

/** The word of the slot that `find` last returned. */
export let foundVersion: i32 = 0;
export let foundEntry: i32 = 0;

export function keyTag(): i32 {
  const bits = loadInt(seat + HASH_LOW) & (LIVE - 1);
  return bits > VACANT ? bits : bits + 2;
}

export function reachLines(): i32 {
  return loadInt(LINE_COUNT) < MAX_REACH_LINES ? loadInt(LINE_COUNT) : MAX_REACH_LINES;
}

export function homeLine(): i32 {
  return SLOTS + scaleHash(loadInt(seat + HASH_HIGH), loadInt(LINE_COUNT)) * LINE_BYTES;
}

export function nextLine(line: i32): i32 {
  const lineCount = loadInt(LINE_COUNT);
  const next = line + (1 + scaleHash(loadInt(seat + HASH_LOW), lineCount - 1)) * LINE_BYTES;
  return next < SLOTS + lineCount * LINE_BYTES ? next : next - lineCount * LINE_BYTES;
}

export function isKeysRecord(record: i32): boolean {
  return isSameWord(record + RECORD_HASH, seat + HASH_LOW);
}

function firstMatch(line: i32, matches: i32): i32 {
  return line + lowestBit(matches) * SLOT_BYTES;
}

/** The first slot with the key's tag in its home line, which is nearly always the key's own. */
export function likelySlot(): i32 {
  const line = homeLine();
  const matches = matchTag(line, keyTag());
  return matches === 0 ? NO_SLOT : firstMatch(line, matches);
}

/**
 * Finds the staged key. A thread that holds a claim passes it, and so also cancels rival claims with its tag:
 * of two threads inserting one key, the later to claim is then sure to see or to stop the other.
 */
export function find(ownClaim: i32): i32 {
  const tag = keyTag();
  let line = homeLine();
  for (let linesLeft = reachLines(); linesLeft > 0; linesLeft--) {
    const endsPath = loadEntry(line + LINE_BYTES - SLOT_BYTES) === 0;
    for (let matches = matchTag(line, tag); matches !== 0; matches &= matches - 1) {
      const slot = firstMatch(line, matches);
      if (slot !== ownClaim && holdsKey(slot, tag, ownClaim !== NO_SLOT)) return slot;
    }
    if (endsPath) break;
    line = nextLine(line);
  }
  return NO_SLOT;
}

function holdsKey(slot: i32, tag: i32, cancelsRivals: boolean): boolean {
  while (true) {
    const version = loadVersion(slot);
    const entry = loadEntry(slot);
    if (markOf(entry) === (LIVE | tag)) {
      if (isKeysRecord(recordOf(entry))) {
        foundVersion = version;
        foundEntry = entry;
        return true;
      }
      // The record may have been swapped out and reused for another key while the slot kept ours.
      if (isUnchanged(slot, version)) return false;
    } else if (markOf(entry) !== tag || !cancelsRivals || remark(slot, version, entry, VACANT)) return false;
  }
}
