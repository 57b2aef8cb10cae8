import { holdsPermits } from '../model/algorithms.js';
import type { RemoteGrant } from '../model/remote-types.js';
import type { Store } from '../model/store.js';
import type { Reservation } from '../model/types.js';
import type { OpenClaim } from './all-or-nothing.js';
import { lapseSignalOf } from './charge.js';
import { toReservation } from './results.js';

/** The result for claims that are all charged, or all uncharged. Making it adds them to their limiters' stats. */
export class ClaimsGrant implements RemoteGrant {
  allowed: boolean;
  deniedBy: string[];
  retryAfterMs = 0;
  reservations: Reservation[] = [];
  #held: readonly OpenClaim[];
  #signal: AbortSignal | undefined;

  /** A remote claim that was never asked, because another refused first, gets no reservation. */
  constructor(claims: readonly OpenClaim[]) {
    const refusers: Store[] = [];
    for (const { account, answer, charge } of claims) {
      if (answer === undefined) continue;
      const { store } = account;
      this.reservations.push(toReservation(store, answer, holdsPermits(store.spec) ? undefined : charge));
      this.retryAfterMs = Math.max(this.retryAfterMs, answer.retryAfterMs);
      if (answer.allowed || refusers.some(({ id }) => id === store.id)) continue;
      refusers.push(store);
      store.count(answer, account.key);
    }
    this.allowed = refusers.length === 0;
    this.deniedBy = refusers.map(({ spec }) => spec.name);
    if (this.allowed) for (const { account, answer } of claims) if (answer) account.store.count(answer, account.key);
    this.#held = claims;
  }

  get signal(): AbortSignal {
    this.#signal ??= lapseSignalOf(this.#held.map(({ charge }) => charge));
    return this.#signal;
  }

  // Closures, so that `response.on('close', grant.release)` works.
  readonly release = (): void => this.releasePermits(true);
  readonly cancel = (): void => this.#giveBack(true, false);

  /** `isTimed` if an adaptive limit may learn from how long they were held. */
  releasePermits(isTimed: boolean): void {
    this.#giveBack(false, isTimed);
  }

  #giveBack(everything: boolean, isTimed: boolean): void {
    const held = this.#held;
    this.#held = [];
    for (const { account, answer, charge } of held) {
      if (isTimed) answer?.receipt?.report?.(false);
      if (everything || holdsPermits(account.store.spec)) charge?.undo();
    }
  }

  [Symbol.dispose](): void {
    this.release();
  }
}
