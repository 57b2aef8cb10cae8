// Waits until the charges of a set of rules pass, and says why if they do not.
import type { Charge } from '../admission/charge.js';
import { acquireTogether, isPaced } from '../admission/waiting/joint.js';
import type { Wait } from '../admission/waiting/wait-options.js';
import { LimiterError } from '../model/errors.js';
import { type Answer, isLocal } from '../model/store.js';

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
export async function chargeWithin(charges: readonly Charge[], wait: Wait): Promise<boolean> {
  let awaited = () => charges[0].account;
  try {
    return await acquireTogether(
      charges,
      wait,
      () => true,
      (now) => {
        awaited = now;
      },
    );
  } catch (error) {
    if (wait.signal?.aborted) return false;
    if (!(error instanceof LimiterError)) throw error;
    await explain(charges, charges.find(({ account }) => account === awaited()) as Charge, error, wait.timeoutMs);
    return false;
  }
}
