// A snapshot's bytes, as docs/kernel.md describes them. They are a stored format: a change needs a new VERSION, and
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
}

export function invalidSnapshot(why: string): LimiterError {
  return new LimiterError('ERR_INVALID_SNAPSHOT', `Cannot restore the snapshot: ${why}.`);
}

function digestOf(bytes: Uint8Array): Buffer {
  return createHash('sha256').update(bytes).digest();
}

export function encode(heading: Heading, secret: Uint8Array, keys: Iterable<SavedKey>): Uint8Array {
  const text = Buffer.from(JSON.stringify(heading));
  let bytes = Buffer.alloc(0);
  let end = 0;
  function makeSpace(more: number): void {
    if (end + more > bytes.length) bytes = Buffer.concat([bytes], 2 * (end + more));
  }

  makeSpace(PREFIX_BYTES + text.length + secret.length);
  end = bytes.writeUInt32LE(text.length, bytes.writeUInt32LE(VERSION, bytes.write(MAGIC)));
  bytes.set(text, end);
  bytes.set(secret, end + text.length);
  end += text.length + secret.length;
  for (const { low, high, blockedUntilTicks, capacity, rate, entries } of keys) {
    const hasNumbers = blockedUntilTicks !== 0 || capacity !== 0 || rate !== 0;
    const floats = hasNumbers ? [blockedUntilTicks, capacity, rate, ...entries] : entries;
    makeSpace(12 + floats.length * 8);
    end = bytes.writeInt32LE(high, bytes.writeInt32LE(low, end));
    end = bytes.writeUInt32LE(entries.length / 2 + (hasNumbers ? HAS_NUMBERS : 0), end);
    for (const value of floats) end = bytes.writeDoubleLE(value, end);
  }
  const whole = new Uint8Array(end + DIGEST_BYTES);
  whole.set(bytes.subarray(0, end));
  whole.set(digestOf(bytes.subarray(0, end)), end);
  return whole;
}

function* keysIn(bytes: Buffer): Generator<SavedKey> {
  let at = 0;
  function nextFloat(): number {
    at += 8;
    return bytes.readDoubleLE(at - 8);
  }
  while (at < bytes.length) {
    const [low, high, count] = [bytes.readInt32LE(at), bytes.readInt32LE(at + 4), bytes.readUInt32LE(at + 8)];
    at += 12;
    const [blockedUntilTicks, capacity, rate] =
      count < HAS_NUMBERS ? [0, 0, 0] : [nextFloat(), nextFloat(), nextFloat()];
    const entries: number[] = [];
    while (entries.length < 2 * (count % HAS_NUMBERS)) entries.push(nextFloat());
    yield { low, high, blockedUntilTicks, capacity, rate, entries };
  }
}

export function decode(given: Uint8Array): { heading: Heading; secret: Uint8Array; keys: Iterable<SavedKey> } {
  const bytes = Buffer.from(given.buffer, given.byteOffset, given.length);
  if (bytes.length < PREFIX_BYTES || bytes.toString('latin1', 0, MAGIC.length) !== MAGIC)
    throw invalidSnapshot('these bytes are not from snapshot()');
  const version = bytes.readUInt32LE(MAGIC.length);
  if (version > VERSION)
    throw invalidSnapshot(`it has format ${version}, and this release of weirgate reads up to ${VERSION}`);
  const content = bytes.subarray(0, -DIGEST_BYTES);
  if (!digestOf(content).equals(bytes.subarray(-DIGEST_BYTES))) throw invalidSnapshot('it is damaged or cut short');
  const secretAt = PREFIX_BYTES + bytes.readUInt32LE(MAGIC.length + 4);
  return {
    heading: JSON.parse(bytes.toString('utf8', PREFIX_BYTES, secretAt)),
    secret: content.subarray(secretAt, secretAt + SECRET_BYTES),
    keys: keysIn(content.subarray(secretAt + SECRET_BYTES)),
  };
}
