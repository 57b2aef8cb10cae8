// Waiting for several charges as one.

import { andThen, type Eventually } from '../../model/eventually.js';
import type { Account, Answer } from '../../model/store.js';
import type { Charge } from '../charge.js';
import { undoEach } from '../claims/local.js';
import { acquire } from './acquire.js';
import { JointWaiter } from './joint-waiter.js';
import { watchLimits } from './limits-watch.js';
import { queuesOf } from './queues.js';
import type { Wait } from './wait-options.js';

export function isPaced({ account }: Charge): boolean {
  return queuesOf(account.store).isPaced;
}

function isPermit({ account }: Charge): boolean {
  return account.store.holdsPermits;
}

/**
 * A leaky bucket paces only those who wait for it alone, so it takes a step of its own. Rate limits come before it,
 * so that a caller whom they refuse takes no place there, and permits after it, so that none is held idle.
 */
function stepsAroundPacing(charges: readonly Charge[], waitMs: number): Eventually<Charge[][]> {
  const rates = charges.filter((charge) => !isPaced(charge) && !isPermit(charge));
  const paced = charges.filter(isPaced);
  const peeks = rates.length > 0 ? paced.map(({ account, cost }) => account.peek(cost)) : [];
  return andThen(peeks.some((peek) => peek instanceof Promise) ? Promise.all(peeks) : (peeks as Answer[]), (states) => {
    const steps = [rates];
    for (const [index, charge] of paced.entries()) {
      // A bucket that is about to refuse goes first, so that the caller borrows nothing from the rate limits.
      const state = states[index];
      if (state !== undefined && (!state.allowed || state.resetAfterMs > waitMs)) steps.unshift([charge]);
      else steps.push([charge]);
    }
    return [...steps, charges.filter(isPermit)].filter((step) => step.length > 0);
  });
}

/** Gives what it waits for now. */
export type Watch = (awaited: () => Account) => void;

async function inSteps(charges: readonly Charge[], whole: Wait, watch?: Watch): Promise<void> {
  const { clock } = charges[0].account.store;
  const deadlineMs = clock.nowMs() + whole.timeoutMs;
  // So that the limiters of later steps count as in use.
  const unwatches = charges.map(({ account }) => watchLimits(account.store, () => {}));
  try {
    const steps = stepsAroundPacing(charges, whole.timeoutMs);
    // On local limiters it takes its place before the call returns, as `acquire` does.
    for (const step of steps instanceof Promise ? await steps : steps) {
      whole.signal?.throwIfAborted();
      const [first] = step;
      const wait = { ...whole, cost: first.cost, timeoutMs: Math.max(0, deadlineMs - clock.nowMs()) };
      watch?.(() => first.account);
      if (isPaced(first)) await acquire(first.account, wait, ({ answer }) => first.accept(answer as Answer));
      else await acquireTogether(step, wait, () => {}, watch);
    }
  } catch (error) {
    await undoEach(charges);
    throw error;
  } finally {
    for (const unwatch of unwatches) unwatch();
  }
}

/** If it rejects, nothing is charged. */
export function acquireTogether<T>(
  charges: readonly Charge[],
  wait: Wait,
  toResult: (charges: readonly Charge[]) => T,
  watch?: Watch,
): Promise<T> {
  // A bucket with room for just one such call paces them by itself.
  const needsPacing = (charge: Charge) =>
    isPaced(charge) && charge.account.store.capacity(charge.account.view) > charge.cost;
  if (charges.some(needsPacing)) return inSteps(charges, wait, watch).then(() => toResult(charges));
  const waiter = new JointWaiter(wait, charges, toResult);
  watch?.(() => waiter.account);
  return waiter.start();
}
