// What a caller gets for a charge.
import { parseActualCost } from '../model/input.js';
import type { RemotePermit } from '../model/remote-types.js';
import type { Answer } from '../model/store.js';
import type { Decision, Permit, Reservation } from '../model/types.js';
import type { Charge } from './charge.js';

function withMarks<Result extends Decision>(result: Result, { cause, fallback }: Answer): Result & { degraded?: true } {
  if (cause === 'full') result.full = true;
  return fallback === undefined ? result : { ...result, degraded: true };
}

export function decisionOf(charge: Charge): Decision & { degraded?: true } {
  const answer = charge.answer as Answer;
  const { allowed, capacity, remaining, retryAfterMs, resetAfterMs } = answer;
  return withMarks({ allowed, capacity, remaining, retryAfterMs, resetAfterMs }, answer);
}

/**
 * `settle` is a closure, so that it still works when it is taken off the reservation. A remote one returns a promise,
 * but throws a bad cost at once, where a caller who does not await it still sees it.
 */
export function reservationOf(charge: Charge): Reservation {
  const answer = charge.answer as Answer;
  const { allowed, capacity, remaining, retryAfterMs, resetAfterMs } = answer;
  const settle = (actualCost: unknown) => {
    const { store } = charge.account;
    const cost = parseActualCost(actualCost);
    const settled = store.holdsPermits ? undefined : charge.settle(cost);
    return store.remote && Promise.resolve(settled).then(() => {});
  };
  return withMarks({ allowed, capacity, remaining, retryAfterMs, resetAfterMs, settle }, answer);
}

/** Aborts when any of the charges lapses. */
export function lapseSignalOf(charges: readonly Charge[]): AbortSignal {
  const controller = new AbortController();
  for (const charge of charges) charge.onLapse((reason) => controller.abort(reason));
  return controller.signal;
}

class HeldPermit implements Permit {
  /** A closure, so that `response.on('close', permit.release)` works. */
  readonly release: () => void;
  readonly #charge: Charge;

  constructor(charge: Charge) {
    this.#charge = charge;
    this.release = () => void charge.giveBack(false);
  }

  /** Gives a closure too, made only if it is asked for. */
  get overloaded(): () => void {
    return () => void this.#charge.giveBack(true);
  }

  [Symbol.dispose](): void {
    this.release();
  }
}

class HeldRemotePermit extends HeldPermit implements RemotePermit {
  declare degraded?: true;
  readonly #charge: Charge;
  #signal: AbortSignal | undefined;

  constructor(charge: Charge) {
    super(charge);
    this.#charge = charge;
    if (charge.answer?.fallback !== undefined) this.degraded = true;
  }

  get signal(): AbortSignal {
    this.#signal ??= lapseSignalOf([this.#charge]);
    return this.#signal;
  }
}

export function permitOf(charge: Charge): Permit {
  return new HeldPermit(charge);
}

export function remotePermitOf(charge: Charge): RemotePermit {
  return new HeldRemotePermit(charge);
}
