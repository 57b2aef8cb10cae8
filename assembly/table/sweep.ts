// Walks over the whole table.
import { loadInt } from 'machine';
import { BLANK, LINE_BYTES, LINE_COUNT, SLOT_BYTES, SLOTS } from '../layout';
import { current, isAtRest } from '../record';
import { raiseTime, readTime } from '../time';
import { LIVE, loadEntry, loadVersion, markOf, recordOf, remark, VACANT } from './slot';

function slotsEnd(): i32 {
  return SLOTS + loadInt(LINE_COUNT) * LINE_BYTES;
}

export function countBusyKeys(): i32 {
  raiseTime();
  let busy = 0;
  for (let slot = SLOTS; slot < slotsEnd(); slot += SLOT_BYTES) {
    const entry = loadEntry(slot);
    if (markOf(entry) < LIVE) continue;
    const now = readTime();
    if (!isAtRest(current(recordOf(entry)), now)) busy++;
  }
  return busy;
}

/** Vacates the slots of past epochs, whose records would count again when the epoch number comes round. */
export function dropClearedKeys(): void {
  for (let slot = SLOTS; slot < slotsEnd(); slot += SLOT_BYTES) {
    const version = loadVersion(slot);
    const entry = loadEntry(slot);
    if (markOf(entry) < LIVE) continue;
    readTime();
    if (current(recordOf(entry)) === BLANK) remark(slot, version, entry, VACANT);
  }
}
