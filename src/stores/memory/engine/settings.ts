// The settings that `update` and `clear` change. A thread fills one of its seat's two buffers, then swaps it in with a
// compare-and-swap of SETTINGS_WORD (version:23, seat:8, buffer:1). Kernels work from a copy in their own seat.
//
// New settings do not say when they begin. The first thread to copy them fixes that as the limiter's time just then,
// which is after every decision made under the old ones and before any under the new. So a bucket's drain has no jump.
import * as layout from '../../../../assembly/layout.js';
import type { Limits } from '../../../model/spec.js';
import type { Views } from './views.js';

// A buffer, in 8-byte fields.
const LIMIT = 0;
const CAPACITY = 1;
const EPOCH = 2;
const EARLIER_RATE = 3;
const EARLIER_OFFSET_HIGH = 4;
const EARLIER_OFFSET_LOW = 5;
const SINCE_TICKS = 6;

const BUFFER_BITS = 9;
const LIMB_BITS = 48n;
const FOLLOWS_LIMIT = -1;
const WORD_INDEX = layout.SETTINGS_WORD >> 2;

export interface Settings extends Limits {
  epoch: number;
}

interface Snapshot extends Settings {
  word: number;
  /** What buckets refill at: the limit, or if that is 0 the rate before it. */
  rate: number;
  drainOffset: bigint;
}

export function bufferIndex(word: number): number {
  const seatAt = layout.SEATS + ((word >> 1) & (layout.SEAT_COUNT - 1)) * layout.SEAT_BYTES;
  return (seatAt + layout.SETTINGS_BUFFERS + (word & 1) * layout.SETTINGS_BUFFER_BYTES) >> 3;
}

/** Differs from word to word, so that a thread that stalls cannot date the buffer's next contents. */
function notYetBegun(word: number): bigint {
  return -1n - BigInt(word >>> 0);
}

export function storeWide(floats: Float64Array, index: number, value: bigint): void {
  const high = (value >> LIMB_BITS) << LIMB_BITS;
  floats[index] = Number(high);
  floats[index + 1] = Number(value - high);
}

function fill(floats: Float64Array, index: number, settings: Settings): void {
  floats[index + LIMIT] = settings.limit;
  floats[index + CAPACITY] = settings.capacity ?? FOLLOWS_LIMIT;
  floats[index + EPOCH] = settings.epoch;
}

export function writeFirstSettings({ floats }: Views, limits: Limits): void {
  fill(floats, bufferIndex(0), { ...limits, epoch: 0 });
}

function snapshot({ ints, floats, words }: Views): Snapshot {
  while (true) {
    const word = Atomics.load(ints, WORD_INDEX);
    const index = bufferIndex(word);
    const limit = floats[index + LIMIT];
    const capacity = floats[index + CAPACITY];
    const epoch = floats[index + EPOCH];
    const earlierRate = floats[index + EARLIER_RATE];
    const rate = limit || earlierRate;
    const earlierOffset = BigInt(floats[index + EARLIER_OFFSET_HIGH]) + BigInt(floats[index + EARLIER_OFFSET_LOW]);
    const now = BigInt(floats[layout.NOW >> 3]);
    const found = Atomics.compareExchange(words, index + SINCE_TICKS, notYetBegun(word), now);
    // A swap and not a load, so that no processor may put off the plain reads above until after it.
    if (Atomics.compareExchange(ints, WORD_INDEX, word, word) !== word) continue;
    const drainOffset = earlierOffset + BigInt(earlierRate - rate) * (found < 0n ? now : found);
    return { word, limit, capacity: capacity === FOLLOWS_LIMIT ? undefined : capacity, epoch, rate, drainOffset };
  }
}

export function copySettingsToSeat(views: Views, seatAt: number): void {
  const { ints, floats } = views;
  const { word, limit, capacity, epoch, rate, drainOffset } = snapshot(views);
  floats[(seatAt + layout.LIMIT) >> 3] = limit;
  floats[(seatAt + layout.CAPACITY) >> 3] = limit === 0 ? 0 : (capacity ?? limit);
  floats[(seatAt + layout.GIVEN_CAPACITY) >> 3] = capacity ?? FOLLOWS_LIMIT;
  floats[(seatAt + layout.RATE) >> 3] = rate;
  ints[(seatAt + layout.EPOCH) >> 2] = epoch;
  storeWide(floats, (seatAt + layout.DRAIN_OFFSET) >> 3, drainOffset);
  floats[(seatAt + layout.MOMENT) >> 3] = -1;
  ints[(seatAt + layout.SEEN_SETTINGS) >> 2] = word;
}

/** The rate and the drain go on from the earlier settings, unless `change` gives others. */
export function changeSettings(views: Views, seat: number, change: (settings: Settings) => Partial<Snapshot>): void {
  while (true) {
    const earlier = snapshot(views);
    // Only this seat can put one of its buffers in force, so the one that is not in force now is safe to fill.
    const word = (((earlier.word >>> BUFFER_BITS) + 1) << BUFFER_BITS) | (seat << 1) | (~earlier.word & 1);
    const index = bufferIndex(word);
    Atomics.store(views.words, index + SINCE_TICKS, notYetBegun(word));
    const changed = { ...earlier, ...change(earlier) };
    fill(views.floats, index, changed);
    views.floats[index + EARLIER_RATE] = changed.rate;
    storeWide(views.floats, index + EARLIER_OFFSET_HIGH, changed.drainOffset);
    if (Atomics.compareExchange(views.ints, WORD_INDEX, earlier.word, word) === earlier.word) return;
  }
}
