// All or nothing where a store takes a round trip.
//
// Local charges are looked at before it, which keeps a flood from the remote store, and are made after it, so that none
// is held while that store takes its time. Two rules then make one thread's calls end as if they came one by one:
//
// 1. A call that fits locally, but not with the calls that are on their way, waits for those. Of 20 that come at once
//    under a local limit of 2, two reach the remote store.
// 2. A remote refusal may be due to a charge that is about to be undone. While there is such a charge on its key, a call
//    starts no lockout, and if it is refused it asks again once that is known.
import { andThen, type Eventually, forAll } from '../../model/eventually.js';
import { type Answer, isLocal, type LocalAccount } from '../../model/store.js';
import type { Charge } from '../charge.js';
import { chargeLocal, isAnyRefused, lookAtEach, undoEach } from './local.js';
import { noteProvisional, provisionalOn } from './provisional.js';

/** A flood that the remote store refuses is always on its way, and must not keep others waiting. */
const MOST_WAITS = 2;
const MOST_REPEATS = 8;

function takeEach(charges: readonly Charge[], locksOut: boolean): Eventually<unknown> {
  return forAll(charges, (charge) => charge.take(locksOut));
}

/** The charges of one partition. */
function takeTogether(charges: readonly Charge[], locksOut: boolean): Eventually<unknown> {
  if (charges.length === 1) return charges[0].take(locksOut);
  return andThen(charges[0].account.takeTogether?.(charges, locksOut), (answers) => {
    if (answers !== undefined) return forAll(charges, (charge) => charge.accept(answers.shift() as Answer));
    return andThen(lookAtEach(charges, locksOut), () => isAnyRefused(charges) || takeEach(charges, locksOut));
  });
}

/** It may leave some charged although one is refused. */
function takeRemote(charges: readonly Charge[], locksOut: boolean): Eventually<unknown> {
  if (charges.length === 1) return charges[0].take(locksOut);
  const partitions = new Map<string, Charge[]>();
  const apart: Charge[] = [];
  for (const charge of charges) {
    const refusal = locksOut ? charge.account.knownRefusal?.(charge.jointCost) : undefined;
    if (refusal !== undefined) return charge.accept(refusal);
    const name = charge.account.partition?.();
    if (name === undefined) apart.push(charge);
    else if (!partitions.get(name)?.push(charge)) partitions.set(name, [charge]);
  }
  // A lone partition needs no look: it is charged before the others, and charges nothing unless all of it passes.
  const looked = lookAtEach(partitions.size === 1 ? apart : charges, locksOut);
  const takePartitions = () => forAll([...partitions.values()], (together) => takeTogether(together, locksOut));
  const taken = andThen(looked, () => isAnyRefused(charges) || takePartitions());
  return andThen(taken, () => isAnyRefused(charges) || takeEach(apart, locksOut));
}

function callsInTheWay({ account, jointCost }: Charge): Promise<unknown> | undefined {
  const ahead = provisionalOn(account);
  return ahead && !(account as LocalAccount).fits(ahead.cost + jointCost) ? ahead.ended : undefined;
}

export class RemoteCall {
  readonly #all: readonly Charge[];
  readonly #local: Charge[] = [];
  readonly #remote: Charge[] = [];
  readonly #locksOut: boolean;
  #repeats = 0;

  constructor(ordered: readonly Charge[], locksOut: boolean) {
    this.#all = ordered;
    this.#locksOut = locksOut;
    for (const charge of ordered) (isLocal(charge.account) ? this.#local : this.#remote).push(charge);
  }

  /** With `isSure`, a remote refusal is believed whatever is on its way. */
  attempt(isSure = false, waits = 0): Eventually<unknown> {
    const [local, remote] = [this.#local, this.#remote];
    for (const charge of remote) charge.answer = undefined;
    lookAtEach(local, this.#locksOut);
    if (isAnyRefused(local)) return undefined;
    const waited = waits < MOST_WAITS ? forAll(local, callsInTheWay) : undefined;
    if (waited instanceof Promise) return waited.then(() => this.attempt(isSure, waits + 1));

    const doubts = isSure ? [] : remote.flatMap(({ account }) => provisionalOn(account) ?? []);
    const before = doubts.map(({ ended, undone }) => ({ ended, undone }));
    const taken = takeRemote(remote, this.#locksOut && doubts.length === 0);
    let decided: Eventually<unknown> = andThen(taken, () => this.#finish());
    if (decided instanceof Promise && local.length > 0) decided = noteProvisional(this.#all, decided);
    if (doubts.length === 0) return decided;
    return andThen(decided, () => {
      const overLimit = remote.filter(({ answer }) => answer?.cause === 'limit');
      if (overLimit.length === 0) return undefined;
      return Promise.all(before.map(({ ended }) => ended)).then(() => {
        if (doubts.some(({ undone }, index) => undone !== before[index].undone))
          return this.attempt(++this.#repeats >= MOST_REPEATS);
        const owesLockout = this.#locksOut && overLimit.some(({ account }) => account.store.spec.blockForMs > 0);
        return owesLockout && this.attempt(true);
      });
    });
  }

  /** True if a remote charge had to be undone. */
  #finish(): Eventually<boolean> {
    const remote = this.#remote;
    if (!isAnyRefused(remote) && chargeLocal(this.#local, this.#locksOut)) return false;
    return remote.some(({ answer }) => answer?.receipt !== undefined) && andThen(undoEach(remote), () => true);
  }
}
