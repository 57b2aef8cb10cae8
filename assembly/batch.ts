// Many decisions in one call. Each key needs a slot line and then a record from memory, and neither address is
// known sooner. Touching all the lines, then all the records, lets those cache misses overlap.
import { copyWord, loadInt, seat, storeInt } from 'machine';
import { FORM_UNITS_MASK } from './codes';
import { admit, hashText } from './decide';
import { BATCH, HASH_LOW, KEY_TEXT, TOUCHED } from './layout';
import { homeLine, likelySlot } from './table/probe';
import { NO_SLOT, recordOf } from './table/slot';
import { raiseTime } from './time';

/** Once the keys are hashed, their text makes room for their slots. */
const TO_GUESSED_SLOT: i32 = KEY_TEXT - BATCH;

export function tryAcquireBatch(length: i32): void {
  const first = seat + BATCH;
  const end = first + (length << 3);
  let touched = 0;
  let text = seat + KEY_TEXT;
  for (let item = first; item < end; item += 8) {
    const form = loadInt(item);
    hashText(text, form);
    copyWord(item, seat + HASH_LOW);
    text += (((form & FORM_UNITS_MASK) + 3) & ~3) << 1;
    touched ^= loadInt(homeLine());
  }
  for (let item = first; item < end; item += 8) {
    copyWord(seat + HASH_LOW, item);
    const slot = likelySlot();
    storeInt(item + TO_GUESSED_SLOT, slot);
    if (slot !== NO_SLOT) touched ^= loadInt(recordOf(loadInt(slot)));
  }
  // Stored, or the compiler would drop the loads.
  storeInt(seat + TOUCHED, touched);

  raiseTime();
  for (let item = first; item < end; item += 8) {
    copyWord(seat + HASH_LOW, item);
    storeInt(item, admit(loadInt(item + TO_GUESSED_SLOT), false));
  }
}
