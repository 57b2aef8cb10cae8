// Waits until the charges of a set of rules pass, and says why if they do not.
import type { Charge } from '../admission/charge.js';
import { undoEach } from '../admission/claims/local.js';
import { acquire } from '../admission/waiting/acquire.js';
import { JointWaiter } from '../admission/waiting/joint-waiter.js';
import type { Wait } from '../admission/waiting/wait-options.js';
import { ALGORITHMS } from '../model/algorithms.js';
import { LimiterError } from '../model/errors.js';
import { type Answer, isLocal } from '../model/store.js';

function isPaced({ account }: Charge): boolean {
  return ALGORITHMS[account.store.spec.kind].paces === true;
}

function isPermit({ account }: Charge): boolean {
  return account.store.holdsPermits;
}

/**
 * A leaky bucket paces only those who wait for it alone, so it takes a step of its own. Rate limits come before it,
 * so that a client whom they refuse takes no place there, and permits after it, so that none is held idle.
 */
async function stepsAroundPacing(charges: readonly Charge[], waitMs: number): Promise<Charge[][]> {
  const rates = charges.filter((charge) => !isPaced(charge) && !isPermit(charge));
  const steps = [rates];
  for (const charge of charges.filter(isPaced)) {
    // A bucket that is about to refuse goes first, so that the request borrows nothing from the rate limits.
    const state = rates.length > 0 ? await charge.account.peek(charge.cost) : undefined;
    if (state !== undefined && (!state.allowed || state.resetAfterMs > waitMs)) steps.unshift([charge]);
    else steps.push([charge]);
  }
  return [...steps, charges.filter(isPermit)].filter((step) => step.length > 0);
}

/** A rule that it did not wait for refuses only if the wait would have been too long. A remote one is not asked. */
function stateOf({ account, jointCost }: Charge, waitMs: number): Answer | undefined {
  if (!isLocal(account)) return undefined;
  const answer = account.peek(jointCost);
  return answer.retryAfterMs > waitMs ? answer : { ...answer, allowed: true, retryAfterMs: 0 };
}

/** A waiter is told only that it gave up, so the stores are asked how things stand. */
async function explain(charges: readonly Charge[], awaited: Charge, { code }: LimiterError, waitMs: number) {
  await awaited.look(code !== 'ERR_CLOSED');
  for (const charge of charges) if (charge !== awaited) charge.answer = stateOf(charge, waitMs);
  if (charges.some(({ isRefused }) => isRefused)) return;
  const fitting = awaited.answer as Answer;
  const retryAfterMs = isPaced(awaited) ? Math.max(0, fitting.resetAfterMs - waitMs) : 0;
  // It would fit, but for the waiters ahead of it, or because there is no room for it to wait.
  const cause = code === 'ERR_TIMEOUT' ? 'limit' : 'full';
  awaited.answer = { ...fitting, allowed: false, remaining: 0, retryAfterMs, cause };
}

/** Whether all passed. If not, none is charged, and one is refused unless the signal has aborted. */
export async function chargeWithin(charges: readonly Charge[], whole: Wait): Promise<boolean> {
  const { timeoutMs, signal } = whole;
  const { clock } = charges[0].account.store;
  const deadlineMs = clock.nowMs() + timeoutMs;
  let [awaited] = charges;
  let waiter: JointWaiter<void> | undefined;
  try {
    for (const step of charges.some(isPaced) ? await stepsAroundPacing(charges, timeoutMs) : [charges]) {
      signal?.throwIfAborted();
      [awaited] = step;
      const wait = { ...whole, cost: awaited.cost, timeoutMs: Math.max(0, deadlineMs - clock.nowMs()) };
      waiter = isPaced(awaited) ? undefined : new JointWaiter(wait, step, () => {});
      await (waiter?.start() ?? acquire(awaited.account, wait, ({ answer }) => step[0].accept(answer as Answer)));
    }
    return true;
  } catch (error) {
    await undoEach(charges);
    if (signal?.aborted) return false;
    if (!(error instanceof LimiterError)) throw error;
    await explain(charges, charges.find(({ account }) => account === waiter?.account) ?? awaited, error, timeoutMs);
    return false;
  }
}
