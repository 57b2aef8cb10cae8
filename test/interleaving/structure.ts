// What must hold of the table itself once the callers are done, whatever they were told.
import * as layout from '../../assembly/layout.js';
import type { World } from './world.js';

const { RECORD_BYTES, RECORD_HASH, RECORDS_AT, SEAT_BYTES, SEATS, SLOT_BYTES, SLOTS, SPARE } = layout;
const RECORD_MASK = 0xffffff;

export function checkStructure({ ints, slotCount, callers }: World): void {
  const records = callers.map((_, seat) => ints[(SEATS + seat * SEAT_BYTES + SPARE) >> 2]);
  const hashes: number[] = [];
  for (let slot = 0; slot < slotCount; slot++) {
    const entry = ints[(SLOTS + slot * SLOT_BYTES) >> 2];
    const record = entry & RECORD_MASK;
    records.push(record);
    // The live bit is the sign bit.
    if (entry < 0) hashes.push(ints[(ints[RECORDS_AT >> 2] + record * ints[RECORD_BYTES >> 2] + RECORD_HASH) >> 2]);
  }
  if (hasRepeat(hashes)) throw new Error('One key is in two slots.');
  if (hasRepeat(records.filter((record) => record !== 0))) throw new Error('One record has two owners.');
}

function hasRepeat(values: number[]): boolean {
  return values.some((value, index) => values.indexOf(value) !== index);
}
