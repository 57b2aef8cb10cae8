// The arithmetic of a lease: how much to draw, how long it lasts, and what it can answer by itself.
import { ALGORITHMS } from '../../../model/algorithms.js';
import type { Spec } from '../../../model/spec.js';
import type { Reply } from '../script/script.js';
import { type Lease, MEMORY_MS, type Terms } from './table.js';

const LONGEST_LEASE_MS = 1000;

/** Twice what was spent of a lease that ran out early, and half of one that expired. Without a recent one, no extra. */
export function nextDraw(last: Lease | undefined, cost: number, nowMs: number): number {
  if (last === undefined || nowMs > last.expiresAtMs + MEMORY_MS) return 0;
  const spent = last.wanted - last.tokens;
  const wasDenying = last.deniesUntilMs > 0;
  if (nowMs < last.expiresAtMs || wasDenying) return 2 * Math.max(spent, cost);
  return spent > cost ? Math.ceil(spent / 2) : 0;
}

function refillsEvenly({ kind }: Spec): boolean {
  return ALGORITHMS[kind].frees === 'evenly';
}

/** When Redis has room for `cost`, if nobody else takes any. */
function fitsAtMs(spec: Spec, terms: Terms, cost: number): number {
  const spare = terms.capacity - cost;
  if (terms.used <= spare) return terms.blockedUntilMs;
  const earlyMs = refillsEvenly(spec) ? (spare * spec.windowMs) / terms.limit : 0;
  return Math.max(terms.blockedUntilMs, terms.drainedAtMs - earlyMs);
}

export function termsOf(
  spec: Spec,
  reply: Reply,
  { wanted, isShort, sentAtMs }: { wanted: number; isShort: boolean; sentAtMs: number },
  nowMs: number,
  { limit, capacity, resetAtMs, generation }: Pick<Terms, 'limit' | 'capacity' | 'resetAtMs' | 'generation'>,
): Terms {
  // Counted from before Redis read its clock, and less the fraction of a millisecond that it drops.
  const endsWithWindow = !refillsEvenly(spec) && reply.drainMs > 0 && reply.blockedMs === 0;
  const lastsMs = Math.min(LONGEST_LEASE_MS, endsWithWindow ? reply.drainMs - 1 : spec.windowMs);
  const terms: Terms = {
    expiresAtMs: sentAtMs + lastsMs,
    deniesUntilMs: 0,
    drainedAtMs: nowMs + reply.drainMs,
    blockedUntilMs: reply.blockedMs > 0 ? nowMs + reply.blockedMs : 0,
    used: reply.used,
    wanted,
    stamp: reply.stamp,
    life: reply.life,
    position: reply.position,
    limit,
    capacity,
    resetAtMs,
    generation,
  };
  // A short draw has emptied Redis, which is as good as a denial, unless Redis must see one to start `blockFor`.
  const isExhausted = spec.blockForMs > 0 ? reply.blockedMs > 0 : isShort;
  // Waiting for a whole draw keeps a busy bucket from being asked for each token as it drips in.
  if (isExhausted && limit > 0) {
    terms.deniesUntilMs = Math.min(terms.expiresAtMs, fitsAtMs(spec, terms, Math.min(wanted, capacity)));
  }
  return terms;
}

/** The wait of a denial that the lease can give by itself. Undefined if Redis has to be asked. */
export function rememberedWaitMs(spec: Spec, lease: Lease, cost: number, nowMs: number): number | undefined {
  if (cost > lease.capacity || lease.limit === 0) return Infinity;
  if (nowMs >= lease.deniesUntilMs) return undefined;
  const lacking = cost - lease.tokens;
  if (lease.blockedUntilMs <= nowMs && lease.used + lacking <= lease.capacity) return undefined;
  return Math.ceil(Math.max(lease.deniesUntilMs, fitsAtMs(spec, lease, lacking)) - nowMs);
}

/** As Redis would reply if it knew that `unspent` of the lease is not used. */
export function replyFrom(lease: Terms, unspent: number, granted: number, waitMs: number, nowMs: number): Reply {
  return {
    allowed: waitMs === 0,
    granted,
    used: lease.used - unspent,
    waitMs,
    drainMs: Math.max(0, Math.ceil(lease.drainedAtMs - nowMs)),
    blockedMs: Math.max(0, Math.ceil(lease.blockedUntilMs - nowMs)),
    stamp: lease.stamp,
    life: lease.life,
    position: lease.position,
  };
}
