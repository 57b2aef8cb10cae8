// A label is five 32-bit integers and then UTF-16 text: the key's hash (low, high), that hash XOR the hash of the text
// (zero unless the key was cut), and the text's length, which is -1 for no key.
import type { Key, TrackedName } from '../../../model/types.js';
import type { KeyHash } from '../engine/engine.js';
import { type Area, LABEL_BYTES, LABELS, TRACKING_BYTES } from './area.js';

const LOW = 0;
const HIGH = 1;
const CHECK_LOW = 2;
const CHECK_HIGH = 3;
const LENGTH = 4;
const FIRST_UNIT = 10;
const MOST_UNITS = 100;
const NO_KEY = -1;
const LABEL_INTS = LABEL_BYTES / 4;

type Identify = (key: unknown) => KeyHash;

function cut(text: string): string {
  const splitsPair = (text.codePointAt(MOST_UNITS - 1) ?? 0) > 0xffff;
  return text.slice(0, splitsPair ? MOST_UNITS - 1 : MOST_UNITS);
}

export class Labels {
  readonly #ints: Int32Array;
  readonly #units: Uint16Array;
  readonly #identify: Identify;

  constructor({ buffer, at }: Area, identify: Identify) {
    this.#ints = new Int32Array(buffer, at + LABELS, (TRACKING_BYTES - LABELS) / 4);
    this.#units = new Uint16Array(buffer, at + LABELS, (TRACKING_BYTES - LABELS) / 2);
    this.#identify = identify;
  }

  /** Mends a torn label too. It writes only what differs, so threads that refuse one key just read its label. */
  write(slot: number, key: Key | undefined, hash: KeyHash): void {
    const whole = key === undefined ? '' : String(key);
    const text = whole.length > MOST_UNITS ? cut(whole) : whole;
    const textHash = text.length < whole.length ? this.#identify(text) : hash;
    const units = this.#units;
    const first = slot * LABEL_INTS * 2 + FIRST_UNIT;
    for (let index = 0; index < text.length; index++) {
      const unit = text.charCodeAt(index);
      if (units[first + index] !== unit) units[first + index] = unit;
    }
    this.#set(slot, LOW, hash.low);
    this.#set(slot, HIGH, hash.high);
    this.#set(slot, CHECK_LOW, hash.low ^ textHash.low);
    this.#set(slot, CHECK_HIGH, hash.high ^ textHash.high);
    this.#set(slot, LENGTH, key === undefined ? NO_KEY : text.length);
  }

  #set(slot: number, field: number, value: number): void {
    if (this.#ints[slot * LABEL_INTS + field] !== value) this.#ints[slot * LABEL_INTS + field] = value;
  }

  /** Unchecked. */
  hashOf(slot: number): KeyHash {
    return { low: this.#ints[slot * LABEL_INTS + LOW], high: this.#ints[slot * LABEL_INTS + HIGH] };
  }

  /** Undefined unless the label is whole, and is that of this key. */
  read(slot: number, hash: KeyHash): TrackedName | undefined {
    const [checkLow, checkHigh, length] = this.#ints.subarray(slot * LABEL_INTS + CHECK_LOW, (slot + 1) * LABEL_INTS);
    if (length < NO_KEY || length > MOST_UNITS) return undefined;
    const first = slot * LABEL_INTS * 2 + FIRST_UNIT;
    const key = length === NO_KEY ? undefined : String.fromCharCode(...this.#units.subarray(first, first + length));
    const { low, high } = this.#identify(key);
    if ((low ^ checkLow) !== hash.low || (high ^ checkHigh) !== hash.high) return undefined;
    return checkLow === 0 && checkHigh === 0 ? { key } : { key, truncated: true };
  }
}

export function idOf({ low, high }: KeyHash): string {
  return `${low} ${high}`;
}
