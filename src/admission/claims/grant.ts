// What can be done with charges that were made, or refused, as one.
import { type Eventually, forAll } from '../../model/eventually.js';
import { invalidArgument, kindOf, parseActualCost } from '../../model/input.js';
import type { RemoteGrant } from '../../model/remote-types.js';
import type { Reservation } from '../../model/types.js';
import { type Charge, isAnswered } from '../charge.js';
import { lapseSignalOf, reservationOf } from '../results.js';
import { isAnyRefused } from './local.js';

/** One for each limiter that refuses. */
function refusalsOf(charges: readonly Charge[]): Charge[] {
  const byStore = new Map<string, Charge>();
  for (const charge of charges) {
    if (charge.isRefused && !byStore.has(charge.account.store.id)) byStore.set(charge.account.store.id, charge);
  }
  return [...byStore.values()];
}

/** Adds them to their limiters' stats, and returns whether all passed. */
export function countAll(charges: readonly Charge[]): boolean {
  const allowed = !isAnyRefused(charges);
  for (const charge of allowed ? charges : refusalsOf(charges)) charge.count();
  return allowed;
}

/** With `wasOverloaded`, an adaptive limit learns from how long they were held. */
export function releasePermits(charges: readonly Charge[], wasOverloaded?: boolean): void {
  for (const charge of charges) if (charge.account.store.holdsPermits) charge.giveBack(wasOverloaded);
}

/** Throws unless the name is that of exactly one limiter among the charges, and of a rate limiter. */
function settleByName(
  charges: readonly Charge[],
  name: unknown,
  actualCost: unknown,
  mayLack: boolean,
): void | Promise<void> {
  const cost = parseActualCost(actualCost);
  const named = charges.filter(({ account }) => account.store.spec.name === name);
  const store = named[0]?.account.store;
  if (store === undefined && mayLack) return;
  if (store === undefined || store.holdsPermits || named.some(({ account }) => account.store.id !== store.id)) {
    const stores = new Set(charges.map(({ account }) => account.store));
    const names = [...stores].flatMap(({ spec, holdsPermits }) => (holdsPermits ? [] : JSON.stringify(spec.name)));
    const accepted = `the name of just one of the rate limiters that were charged: ${names.join(', ')}`;
    throw invalidArgument('name to settle', store ? name : kindOf(name), accepted);
  }
  const settled: Eventually<unknown> = forAll(named, (charge) => charge.settle(cost));
  return store.remote && Promise.resolve(settled).then(() => {});
}

export class ClaimsGrant implements RemoteGrant {
  allowed: boolean;
  deniedBy: string[] = [];
  retryAfterMs = 0;
  readonly #charges: readonly Charge[];
  readonly #mayLackNames: boolean;
  #isOver = false;
  #reservations: Reservation[] | undefined;
  #signal: AbortSignal | undefined;

  /** With `mayLackNames`, settling a name that is not among the charges does nothing. */
  constructor(charges: readonly Charge[], mayLackNames = false) {
    this.#charges = charges;
    this.#mayLackNames = mayLackNames;
    this.allowed = !isAnyRefused(charges);
    if (this.allowed) return;
    this.deniedBy = refusalsOf(charges).map(({ account }) => account.store.spec.name);
    for (const { answer } of charges) this.retryAfterMs = Math.max(this.retryAfterMs, answer?.retryAfterMs ?? 0);
  }

  get reservations(): Reservation[] {
    this.#reservations ??= this.#charges.filter(isAnswered).map(reservationOf);
    return this.#reservations;
  }

  get signal(): AbortSignal {
    this.#signal ??= lapseSignalOf(this.#charges);
    return this.#signal;
  }

  // Closures, so that `response.on('close', grant.release)` works.

  get settle(): RemoteGrant['settle'] {
    return (name, actualCost) => settleByName(this.#charges, name, actualCost, this.#mayLackNames);
  }

  readonly release = (): void => {
    if (!this.#isOver) releasePermits(this.#charges, false);
    this.#isOver = true;
  };

  readonly cancel = (): void => {
    if (!this.#isOver) for (const charge of this.#charges) charge.giveBack();
    this.#isOver = true;
  };

  [Symbol.dispose](): void {
    this.release();
  }
}
