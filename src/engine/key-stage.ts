// Copies keys into a seat, where a kernel hashes them.
import { createHash } from 'node:crypto';
import { DIGEST_FORM, INTEGER_FORM, NO_KEY_FORM } from '../../assembly/codes.js';
import { KEY_TEXT, KEY_TEXT_BYTES, MAX_KEY_UNITS } from '../../assembly/layout.js';
import { invalidKey } from '../input/values.js';

/** Past this length the native copy beats a loop, and no text spells a safe integer. */
const SHORT_KEY_UNITS = 24;
const ZERO = 48;
const MINUS = 45;

export class KeyStage {
  readonly #units: Uint16Array;
  readonly #floats: Float64Array;
  readonly #bytes: Buffer;

  constructor(buffer: SharedArrayBuffer, seatAt: number) {
    this.#units = new Uint16Array(buffer, seatAt + KEY_TEXT, KEY_TEXT_BYTES / 2);
    this.#floats = new Float64Array(buffer, seatAt + KEY_TEXT, KEY_TEXT_BYTES / 8);
    this.#bytes = Buffer.from(buffer, seatAt + KEY_TEXT, KEY_TEXT_BYTES);
  }

  /** Stages a key from unit `start`, a multiple of four, and returns its form. */
  put(key: unknown, start: number): number {
    if (typeof key === 'string') {
      return key.length <= SHORT_KEY_UNITS ? this.#putShort(key, start) : this.#putLong(key, start);
    }
    if (key === undefined) return NO_KEY_FORM;
    if (!Number.isSafeInteger(key)) throw invalidKey(key);
    return this.putInteger(key as number, start);
  }

  putInteger(key: number, start: number): number {
    // Adding zero turns -0 into 0.
    this.#floats[start >> 2] = key + 0;
    return INTEGER_FORM;
  }

  #putShort(key: string, start: number): number {
    const units = this.#units;
    const length = key.length;
    let distanceFromDigits = 0;
    for (let index = 0; index < length; index++) {
      const unit = key.charCodeAt(index);
      units[start + index] = unit;
      distanceFromDigits |= unit ^ ZERO;
    }
    this.#pad(start + length);
    return distanceFromDigits < 16 || units[start] === MINUS ? this.#putIfInteger(start, length) : length;
  }

  /** `'42'` is the key `42`; `'042'` and `'-0'` are not how any integer is written. */
  #putIfInteger(start: number, length: number): number {
    const units = this.#units;
    const end = start + length;
    const first = units[start] === MINUS ? start + 1 : start;
    if (first >= end || (units[first] === ZERO && length > 1)) return length;
    let value = 0;
    for (let index = first; index < end; index++) {
      const digit = units[index] - ZERO;
      if (digit < 0 || digit > 9) return length;
      value = value * 10 + digit;
    }
    return value > Number.MAX_SAFE_INTEGER ? length : this.putInteger(first === start ? value : -value, start);
  }

  #putLong(key: string, start: number): number {
    if (key.length > MAX_KEY_UNITS) {
      // The secret has a fixed length. UTF-16 keeps lone surrogates apart, where UTF-8 would merge them.
      this.#bytes.set(createHash('sha256').update(key, 'utf16le').digest(), start * 2);
      return DIGEST_FORM;
    }
    this.#bytes.write(key, start * 2, key.length * 2, 'utf16le');
    this.#pad(start + key.length);
    return key.length;
  }

  #pad(end: number): void {
    const units = this.#units;
    units[end] = 0;
    units[end + 1] = 0;
    units[end + 2] = 0;
  }
}
