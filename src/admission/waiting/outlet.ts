// Charges the store for the first waiters of one queue, and tells how soon a cost can pass.
import { andThen, type Eventually } from '../../model/eventually.js';
import type { Account, Answer } from '../../model/store.js';
import { Charge } from '../charge.js';
import { earliestPassMs, passesAfterMs } from './forecast.js';
import type { Line } from './line.js';
import { Order } from './order.js';
import type { Wait } from './wait-options.js';
import { SingleWaiter, type Waiter } from './waiter.js';

const NO_PERMIT = { allowed: false, cause: 'limit', retryAtMs: Infinity } as Answer;

export interface PermitCounter {
  noteHeld(charge: Charge, wait: Wait): Charge;
}

export class Outlet {
  readonly account: Account;
  readonly waiters = new Order();
  /** Whether callers book places, and leave one at a time. */
  readonly isPaced: boolean = false;
  /** The first waiter's last refusal, while nothing has changed since. */
  lastRefusal: { cost: number; answer: Answer } | undefined;
  readonly #counter: PermitCounter;
  /** What the last answer of a remote store left over. */
  #spareCost = 0;
  #lastPermitPass: Answer | undefined;

  constructor(counter: PermitCounter, account: Account) {
    this.#counter = counter;
    this.account = account;
  }

  /** After a change in the store. */
  forgetAnswers(): void {
    this.lastRefusal = this.#lastPermitPass = undefined;
  }

  /** Undefined unless the first must wait. `isWatched` if the queue hears of every change to the key. */
  serveFirst(isWatched: boolean): Eventually<Answer | undefined> {
    const first = this.waiters.first as SingleWaiter;
    if (this.account.store.remote) return this.#serveGroup(first);
    // Permits come back only by a release, which wakes the queue. So what the last pass left over is all there is.
    if (this.#lastPermitPass !== undefined && first.cost > this.#lastPermitPass.remaining) return NO_PERMIT;
    const answer = this.take(first.account, first.cost) as Answer;
    if (!answer.allowed) return answer;
    if (this.account.store.holdsPermits && isWatched) this.#lastPermitPass = answer;
    return void this.#passOne(first, answer);
  }

  #passOne(waiter: SingleWaiter, answer: Answer): void {
    waiter.pass(this.#counter.noteHeld(new Charge(waiter.account, waiter.cost).accept(answer).count(), waiter.wait));
  }

  #serveGroup(first: SingleWaiter): Eventually<Answer | undefined> {
    const group = [first];
    let cost = first.cost;
    // One round trip serves all who are expected to fit. They ask as one, so that none can overtake another.
    const mostCost = this.groupCost();
    for (const next of this.waiters.front()) {
      if (next === first) continue;
      if (!(next instanceof SingleWaiter) || cost + next.cost > mostCost) break;
      group.push(next);
      cost += next.cost;
    }
    return andThen(this.take(first.account, cost), (answer) => {
      this.#spareCost = answer.allowed ? answer.remaining : 0;
      // Where cost decides, the first of a refused group may yet pass alone.
      if (!answer.allowed) return group.length > 1 && !this.isPaced ? undefined : answer;
      this.#pass(group, cost, answer);
      return undefined;
    });
  }

  #pass(group: readonly SingleWaiter[], totalCost: number, answer: Answer): void {
    let costBehind = totalCost;
    for (const waiter of group) {
      costBehind -= waiter.cost;
      const remaining = Math.min(answer.capacity, answer.remaining + costBehind);
      if (waiter.isOver) this.passedTooLate(waiter.cost, answer);
      else this.#passOne(waiter, costBehind === 0 ? answer : { ...answer, remaining });
    }
  }

  protected groupCost(): number {
    return this.#spareCost;
  }

  protected take(account: Account, cost: number): Eventually<Answer> {
    return account.take(cost, false);
  }

  /** The waiter gave up during the round trip. */
  protected passedTooLate(cost: number, { receipt }: Answer): void {
    if (cost > 0) receipt?.account.refund(cost, receipt, cost);
  }

  afterInsertion(_line: Line<Waiter>): void {}

  afterRemoval(_line: Line<Waiter>, _cost: number, _wasServed: boolean): void {}

  /** No sooner than this can `cost` pass, behind `costAhead`. */
  earliestMs(costAhead: number, cost: number): number {
    const { account, lastRefusal } = this;
    if (account.store.holdsPermits) return -Infinity;
    if (!account.store.remote) return earliestPassMs(account, costAhead + cost);
    if (lastRefusal === undefined || costAhead + cost < lastRefusal.cost) return -Infinity;
    return passesAfterMs(account, lastRefusal.answer, costAhead + cost - lastRefusal.cost);
  }
}
