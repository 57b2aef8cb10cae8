// Who sits where. Each change of a seat's owner also gives it a new holder id, which voids the permits of the last.
import * as layout from '../../../../assembly/layout.js';
import { LimiterError } from '../../../model/errors.js';
import { ALWAYS_GRANTS, backSeats, seatsInUse } from './growth.js';
import type { Views } from './views.js';

const NOBODY = 0;

export function seatAddress(seat: number): number {
  return layout.SEATS + seat * layout.SEAT_BYTES;
}

function holderIndex(seat: number): number {
  return (layout.SEAT_OWNERS >> 2) + seat * 2;
}

/** Seats are taken lowest first, so until a second thread comes the second seat has had no owner. */
export function hasSecondThread(ints: Int32Array): boolean {
  return ints[holderIndex(1)] !== 0;
}

export function isHolderAlive(ints: Int32Array, holder: number): boolean {
  return Atomics.load(ints, holderIndex(holder & (layout.SEAT_COUNT - 1))) === holder;
}

export function isOccupied(ints: Int32Array, seat: number): boolean {
  return Atomics.load(ints, holderIndex(seat) + 1) !== NOBODY;
}

/** The ids of all who have a seat. */
export function ownersOfSeats(ints: Int32Array): number[] {
  const owners: number[] = [];
  for (let seat = seatsInUse(ints) - 1; seat >= 0; seat--) {
    const owner = Atomics.load(ints, holderIndex(seat) + 1) >>> 0;
    if (owner !== NOBODY) owners.push(owner - 1);
  }
  return owners;
}

function handOver({ words }: Views, seat: number, from: number, to: number): boolean {
  const index = holderIndex(seat) >> 1;
  const word = Atomics.load(words, index);
  if (Number(word >> 32n) >>> 0 !== from) return false;
  const holder = ((Number(word & 0xffffffffn) + layout.SEAT_COUNT) | seat) >>> 0;
  return Atomics.compareExchange(words, index, word, (BigInt(to) << 32n) | BigInt(holder)) === word;
}

/**
 * The last owner may have been killed at any step, so the chunks that the seat lists may or may not be its own.
 * Forgetting them is the whole repair: those that were are then free (assembly/table/pool.ts).
 */
function moveIn({ ints }: Views, seat: number): void {
  const index = (field: number) => (seatAddress(seat) + field) >> 2;
  ints[index(layout.FORMER_SPARE)] = ints[index(layout.SPARE)];
  for (let field = layout.HELD_CHUNKS; field < layout.HELD_CHUNKS_END; field += 4) ints[index(field)] = 0;
  for (let field = layout.PERMITS_HELD; field < layout.GAUGES_END; field += 4) ints[index(field)] = 0;
  ints[index(layout.HOLDER)] = Atomics.load(ints, holderIndex(seat));
}

/**
 * An owner has one seat in a limiter, however often and with whichever engine it attaches.
 * @param ownerId Names a thread among all that can reach the memory. From 0 to 2^32 - 2.
 */
export function takeSeat(views: Views, ownerId: number, limiterName: string, reserve = ALWAYS_GRANTS): number {
  const owner = ownerId + 1;
  const title = `Limiter ${JSON.stringify(limiterName)}`;
  for (let seat = 0; seat < layout.SEAT_COUNT; seat++) {
    if (Atomics.load(views.ints, holderIndex(seat) + 1) >>> 0 === owner) return seat;
  }
  for (let seat = 0; seat < layout.SEAT_COUNT; seat++) {
    if (!backSeats(views, seat + 1, reserve))
      throw new LimiterError('ERR_ENGINE_UNAVAILABLE', `${title} has no memory for another thread.`);
    if (!handOver(views, seat, NOBODY, owner)) continue;
    moveIn(views, seat);
    return seat;
  }
  throw new LimiterError(
    'ERR_TOO_MANY_THREADS',
    `${title} is in use by ${layout.SEAT_COUNT} threads, the most it can serve at once.`,
  );
}

/** Frees the seat of an owner that has ended, and with it that owner's permits and pending cell. */
export function vacateSeat(views: Views, ownerId: number): void {
  for (let seat = 0; seat < layout.SEAT_COUNT; seat++) handOver(views, seat, ownerId + 1, NOBODY);
}
