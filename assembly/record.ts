import { copyFloats, copyWord, loadInt } from 'machine';
import { RECORD_BLOCKED_UNTIL, RECORD_BYTES, RECORD_NUMBER } from './layout';

/** Its number and life go as a word, since as a float they could be a NaN, whose bits JavaScript need not keep. */
export function copyRecord(to: i32, from: i32): void {
  copyWord(to + RECORD_NUMBER, from + RECORD_NUMBER);
  copyFloats(
    to + RECORD_BLOCKED_UNTIL,
    from + RECORD_BLOCKED_UNTIL,
    (loadInt(RECORD_BYTES) - RECORD_BLOCKED_UNTIL) >> 3,
  );
}
