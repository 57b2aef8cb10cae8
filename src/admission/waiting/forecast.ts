// How soon a cost can have passed, so that a timeout that is too short is refused at once.
// Every figure is a lower bound: one that came out too late would refuse a caller who was in time.
import { ALGORITHMS } from '../../model/algorithms.js';
import type { Account, Answer } from '../../model/store.js';

/** A store rounds a bucket's wait up to its own unit of time, by less than this. */
const ROUNDING_MS = { local: 1 / 64, remote: 1 };

/** A calendar's periods differ in length, and `resetAt` can end a window at any time. */
function shortestWindowMs({ store: { spec }, view }: Account): number {
  return spec.calendar === undefined && view?.resetAtMs === undefined ? spec.windowMs : 0;
}

/** The least time that `cost` takes to pass, from a moment when the key has no room to spare. */
function leastMsFor(account: Account, cost: number): number {
  const { store, view } = account;
  const { kind, windowMs } = store.spec;
  if (ALGORITHMS[kind].frees !== 'evenly')
    return Math.max(0, Math.ceil(cost / store.capacity(view)) - 1) * shortestWindowMs(account);
  return Math.max(0, (cost * windowMs) / store.limit(view) - ROUNDING_MS[store.remote ? 'remote' : 'local']);
}

/** No sooner than this can `moreCost` have passed, behind a cost that got this refusal. */
export function passesAfterMs(account: Account, { cause, retryAtMs }: Answer, moreCost: number): number {
  const { store, view } = account;
  // When a block ends or the table has room, the key may have all its capacity to spare.
  if (cause !== 'limit') return retryAtMs + leastMsFor(account, moreCost - store.capacity(view));
  if (ALGORITHMS[store.spec.kind].frees === 'evenly') return retryAtMs + leastMsFor(account, moreCost);
  // The refused cost passes at the edge of a window or segment, and from there each `capacity` takes a whole window.
  return retryAtMs + Math.floor(moreCost / store.capacity(view)) * shortestWindowMs(account);
}

/** No sooner than this can `totalCost` have passed on a local account. It may be many times the capacity. */
export function earliestPassMs(account: Account, totalCost: number): number {
  const { store, view } = account;
  const peek = (cost: number) => account.peek(cost) as Answer;
  const passesAtMs = ({ allowed, retryAtMs }: Answer) => (allowed ? store.clock.nowMs() : retryAtMs);
  const capacity = store.capacity(view);
  if (totalCost <= capacity) return passesAtMs(peek(totalCost));
  const fromRestMs = passesAtMs(peek(capacity)) + leastMsFor(account, totalCost - capacity);
  const laterCost = (Math.ceil(totalCost / capacity) - 1) * capacity;
  const firstPart = peek(totalCost - laterCost);
  return firstPart.allowed ? fromRestMs : Math.max(fromRestMs, passesAfterMs(account, firstPart, laterCost));
}
