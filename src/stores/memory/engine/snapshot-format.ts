// A snapshot's bytes, as docs/internals/kernel.md describes them. They are a stored format: a change needs a new VERSION, and
// the old one must still be read.
import { createHash } from 'node:crypto';
import { LimiterError } from '../../../model/errors.js';
import type { Spec } from '../../../model/spec.js';

const MAGIC = 'weirsnap';
const VERSION = 1;
const PREFIX_BYTES = MAGIC.length + 8;
const SECRET_BYTES = 16032;
const DIGEST_BYTES = 32;
/** In a key's number of entries: its block, capacity and rate follow. */
const HAS_NUMBERS = 2 ** 31;

/** What must be the same for counts to mean the same. */
export interface Counting extends Pick<Spec, 'kind' | 'windowMs' | 'alignsToClock' | 'calendar'> {
  segments: number;
}

export interface Heading {
  rule: Counting;
  /** The limiter's time, in ticks, and how far that was ahead of the wall clock. */
  nowTicks: number;
  aheadOfWallMs: number;
  /** What a bucket with no rate of its own refilled at. */
  rate: number;
}

export interface SavedKey {
  low: number;
  high: number;
  /** These three are 0 if the key has none. */
  blockedUntilTicks: number;
  capacity: number;
  rate: number;
  /** A tick and an amount for each, oldest first. */
  entries: number[];
  /** `entries` can be longer, since it is reused. */
  entryCount: number;
}

export function blankKey(): SavedKey {
  return { low: 0, high: 0, blockedUntilTicks: 0, capacity: 0, rate: 0, entries: [], entryCount: 0 };
}

export function invalidSnapshot(why: string): LimiterError {
  return new LimiterError('ERR_INVALID_SNAPSHOT', `Cannot restore the snapshot: ${why}.`);
}

function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Makes a snapshot in pieces, so that a large one can be written as it is read. */
export class Encoder {
  readonly #hash = createHash('sha256');
  #bytes: Buffer;
  #view: DataView;
  #end: number;

  constructor(heading: Heading, secret: Uint8Array) {
    const text = Buffer.from(JSON.stringify(heading));
    const prefix = Buffer.alloc(PREFIX_BYTES);
    prefix.writeUInt32LE(text.length, prefix.writeUInt32LE(VERSION, prefix.write(MAGIC)));
    this.#bytes = Buffer.concat([prefix, text, secret]);
    this.#view = viewOf(this.#bytes);
    this.#end = this.#bytes.length;
  }

  add({ low, high, blockedUntilTicks, capacity, rate, entries, entryCount }: SavedKey): void {
    const hasNumbers = blockedUntilTicks !== 0 || capacity !== 0 || rate !== 0;
    let at = this.#end;
    this.#end += 12 + (hasNumbers ? 24 : 0) + 16 * entryCount;
    if (this.#end > this.#bytes.length) {
      this.#bytes = Buffer.concat([this.#bytes], 2 * this.#end);
      this.#view = viewOf(this.#bytes);
    }
    const view = this.#view;
    view.setInt32(at, low, true);
    view.setInt32(at + 4, high, true);
    view.setUint32(at + 8, entryCount + (hasNumbers ? HAS_NUMBERS : 0), true);
    at += 12;
    if (hasNumbers) {
      view.setFloat64(at, blockedUntilTicks, true);
      view.setFloat64(at + 8, capacity, true);
      view.setFloat64(at + 16, rate, true);
      at += 24;
    }
    for (let index = 0; index < 2 * entryCount; index++) view.setFloat64(at + 8 * index, entries[index], true);
  }

  /** The bytes since the last piece. They last until the next key is added. */
  piece(): Uint8Array {
    const piece = this.#bytes.subarray(0, this.#end);
    this.#hash.update(piece);
    this.#end = 0;
    return piece;
  }

  /** What follows the last piece. */
  digest(): Uint8Array {
    return this.#hash.digest();
  }
}

/** Each key comes in the same object. */
export function forEachKey(bytes: Uint8Array, take: (key: SavedKey) => void): void {
  const view = viewOf(bytes);
  const key = blankKey();
  for (let at = 0; at < bytes.length; ) {
    const count = view.getUint32(at + 8, true);
    const hasNumbers = count >= HAS_NUMBERS;
    key.low = view.getInt32(at, true);
    key.high = view.getInt32(at + 4, true);
    key.blockedUntilTicks = hasNumbers ? view.getFloat64(at + 12, true) : 0;
    key.capacity = hasNumbers ? view.getFloat64(at + 20, true) : 0;
    key.rate = hasNumbers ? view.getFloat64(at + 28, true) : 0;
    key.entryCount = count % HAS_NUMBERS;
    at += hasNumbers ? 36 : 12;
    for (let index = 0; index < 2 * key.entryCount; index++, at += 8) key.entries[index] = view.getFloat64(at, true);
    take(key);
  }
}

/** It reads no more than a snapshot's first bytes, and so cannot tell whether they are sound. */
export function headingOf(bytes: Buffer): Heading {
  return JSON.parse(bytes.toString('utf8', PREFIX_BYTES, PREFIX_BYTES + bytes.readUInt32LE(MAGIC.length + 4)));
}

export function decode(given: Uint8Array): { heading: Heading; secret: Uint8Array; keys: Uint8Array } {
  const bytes = Buffer.from(given.buffer, given.byteOffset, given.length);
  if (bytes.length < PREFIX_BYTES || bytes.toString('latin1', 0, MAGIC.length) !== MAGIC)
    throw invalidSnapshot('these bytes are not from snapshot()');
  const version = bytes.readUInt32LE(MAGIC.length);
  if (version > VERSION)
    throw invalidSnapshot(`it has format ${version}, and this release of weirgate reads up to ${VERSION}`);
  const content = bytes.subarray(0, -DIGEST_BYTES);
  if (!createHash('sha256').update(content).digest().equals(bytes.subarray(-DIGEST_BYTES)))
    throw invalidSnapshot('it is damaged or cut short');
  const secretAt = PREFIX_BYTES + bytes.readUInt32LE(MAGIC.length + 4);
  return {
    heading: headingOf(bytes),
    secret: content.subarray(secretAt, secretAt + SECRET_BYTES),
    keys: content.subarray(secretAt + SECRET_BYTES),
  };
}
