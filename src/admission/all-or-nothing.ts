// Charges several claims as one, in any mix of stores.
import { andThen, type Eventually, forAll } from '../model/eventually.js';
import type { Account, AccountClaim, Answer } from '../model/store.js';
import { type Charge, chargeOf } from './charge.js';

const MAX_INSERTION_SORT_LENGTH = 8;

/** One cost on one account, and how it has fared. */
export class OpenClaim implements AccountClaim {
  readonly account: Account;
  readonly cost: number;
  readonly isFinal: boolean;
  jointCost: number;
  /** Undefined until the store has been asked. */
  answer: Answer | undefined;
  charge: Charge | undefined;
  /** The answer from before the charge, which holds again once that is undone. */
  #unchargedAnswer: Answer | undefined;

  constructor(account: Account, cost: number, isFinal = false) {
    this.account = account;
    this.isFinal = isFinal;
    this.cost = this.jointCost = cost;
  }

  get isRefused(): boolean {
    return this.answer?.allowed === false;
  }

  /** Finds out whether it would pass, and charges nothing. */
  look(locksOut: boolean): Eventually<unknown> {
    return andThen(this.account.peek(this.jointCost), (answer) => {
      this.answer = answer;
      // A refusal is asked for again in earnest, since a peek starts no lockout and sets no bucket's rate.
      return answer.allowed || andThen(this.take(this.jointCost, locksOut), () => this.undo());
    });
  }

  take(cost: number, locksOut: boolean): Eventually<void> {
    return andThen(this.account.take(cost, locksOut, this.isFinal), (answer) => this.accept(answer, cost));
  }

  /** Takes the answer to an attempt to charge `cost`. */
  accept(answer: Answer, cost: number): void {
    if (this.answer?.allowed) this.#unchargedAnswer = this.answer;
    else this.#unchargedAnswer = answer.allowed ? uncharged(answer, cost) : undefined;
    this.answer = answer;
    this.charge = chargeOf(answer.receipt, cost);
  }

  undo(): Eventually<unknown> {
    const { charge } = this;
    if (charge === undefined) return undefined;
    this.answer = this.#unchargedAnswer;
    this.charge = undefined;
    return charge.undo();
  }
}

function uncharged(answer: Answer, cost: number): Answer {
  return { ...answer, remaining: Math.min(answer.capacity, answer.remaining + cost), receipt: undefined };
}

/** An order that all threads agree on, so that two of them cannot each hold what the other lacks. */
function compareClaims({ account: a }: OpenClaim, { account: b }: OpenClaim): number {
  if (a.store.id !== b.store.id) return a.store.id < b.store.id ? -1 : 1;
  return a.high - b.high || a.low - b.low;
}

/** `toSorted` takes longer to set up than a few claims take to insert one by one. */
function sortClaims(claims: readonly OpenClaim[]): OpenClaim[] {
  if (claims.length > MAX_INSERTION_SORT_LENGTH) return claims.toSorted(compareClaims);
  const ordered = claims.slice();
  for (let next = 1; next < claims.length; next++) {
    let at = next;
    for (; at > 0 && compareClaims(ordered[at - 1], claims[next]) > 0; at--) ordered[at] = ordered[at - 1];
    ordered[at] = claims[next];
  }
  return ordered;
}

function addUpJointCosts(ordered: readonly OpenClaim[]): void {
  for (let first = 0, end = 1; end <= ordered.length; end++) {
    if (end < ordered.length && compareClaims(ordered[first], ordered[end]) === 0) continue;
    let sum = 0;
    for (let at = first; at < end; at++) sum += ordered[at].cost;
    for (; first < end; first++) ordered[first].jointCost = sum;
  }
}

function isAnyRefused(claims: readonly OpenClaim[]): boolean {
  return claims.some((claim) => claim.isRefused);
}

function lookAtEach(claims: readonly OpenClaim[], locksOut: boolean): Eventually<unknown> {
  return forAll(claims, (claim) => claim.look(locksOut));
}

function takeEach(claims: readonly OpenClaim[], locksOut: boolean): Eventually<unknown> {
  return forAll(claims, (claim) => claim.take(claim.cost, locksOut));
}

/** The claims of one partition. */
function takeTogether(claims: readonly OpenClaim[], locksOut: boolean): Eventually<unknown> {
  if (claims.length === 1) return takeEach(claims, locksOut);
  return andThen(claims[0].account.takeTogether?.(claims, locksOut), (answers) => {
    if (answers !== undefined) return forAll(claims, (claim) => claim.accept(answers.shift() as Answer, claim.cost));
    return andThen(lookAtEach(claims, locksOut), () => isAnyRefused(claims) || takeEach(claims, locksOut));
  });
}

/** It may leave some charged although one is refused. */
function chargeRemote(claims: readonly OpenClaim[], locksOut: boolean): Eventually<unknown> {
  if (claims.length === 1) return takeEach(claims, locksOut);
  const partitions = new Map<string, OpenClaim[]>();
  const apart: OpenClaim[] = [];
  for (const claim of claims) {
    const name = claim.account.partition?.();
    if (name === undefined) apart.push(claim);
    else if (!partitions.get(name)?.push(claim)) partitions.set(name, [claim]);
  }
  // A lone partition needs no look: it is charged before the others, and charges nothing unless all of it passes.
  const looked = lookAtEach(partitions.size === 1 ? apart : claims, locksOut);
  const takePartitions = () => forAll([...partitions.values()], (together) => takeTogether(together, locksOut));
  const taken = andThen(looked, () => isAnyRefused(claims) || takePartitions());
  return andThen(taken, () => isAnyRefused(claims) || takeEach(apart, locksOut));
}

export class ClaimSet {
  /** In the caller's order. */
  readonly claims: readonly OpenClaim[];
  readonly local: OpenClaim[] = [];
  readonly remote: OpenClaim[] = [];

  constructor(claims: readonly OpenClaim[]) {
    this.claims = claims;
    const ordered = sortClaims(claims);
    addUpJointCosts(ordered);
    for (const claim of ordered) (claim.account.store.remote ? this.remote : this.local).push(claim);
  }

  get refused(): OpenClaim | undefined {
    return this.claims.find((claim) => claim.isRefused);
  }

  /**
   * Leaves every claim charged, or none charged and at least one `refused`.
   *
   * A look comes first, so that a caller who is being refused does not keep borrowing the others' allowance. Local
   * claims are looked at before any round trip, which keeps a flood from the remote store, and are charged after the
   * last, so that no local charge is held while a remote store takes its time.
   */
  chargeAll(locksOut: boolean): Eventually<unknown> {
    const { claims, local, remote } = this;
    for (const claim of claims) claim.answer = undefined;
    if (claims.length > 1) for (const claim of local) claim.look(locksOut);
    if (remote.length === 0) return this.#chargeLocal(locksOut);
    if (this.refused) return undefined;
    return andThen(chargeRemote(remote, locksOut), () => this.#chargeLocal(locksOut));
  }

  /** After a refusal, gets an answer for the claims that were not asked. */
  peekUnasked(): Eventually<unknown> {
    const unasked = this.claims.filter(({ answer }) => answer === undefined);
    return forAll(unasked, (claim) =>
      andThen(claim.account.peek(claim.jointCost), (answer) => claim.accept(answer, 0)),
    );
  }

  #chargeLocal(locksOut: boolean): Eventually<unknown> {
    let isRefused = this.refused !== undefined;
    for (const claim of this.local) {
      if (isRefused) break;
      claim.take(claim.cost, locksOut);
      isRefused = claim.isRefused;
    }
    return isRefused ? this.undoAll() : undefined;
  }

  undoAll(): Eventually<unknown> {
    return forAll(this.claims, (claim) => claim.undo());
  }
}
