// A pending `acquireAll`. It stands in the queue of one limiter that refuses it, so it holds up nobody who needs only
// the others, and keeps its place in the order of arrival when it has to move on to another.
import { monotonicMs } from '../../clock/precise.js';
import { andThen, type Eventually } from '../../model/eventually.js';
import { type Answer, isLocal } from '../../model/store.js';
import type { Charge } from '../charge.js';
import { chargeAll, inChargingOrder } from '../claims/all-or-nothing.js';
import { countAll } from '../claims/grant.js';
import { undoEach } from '../claims/local.js';
import { watchLimits } from './limits-watch.js';
import { FULL_TABLE_RECHECK_MS, type Queue } from './queue.js';
import { queuesOf } from './queues.js';
import { certainRejection } from './rejections.js';
import type { Wait } from './wait-options.js';
import { Waiter } from './waiter.js';
import { goesBefore } from './waiter-list.js';

function queueOf({ account }: Charge): Queue | undefined {
  return queuesOf(account.store).find(account, false);
}

/** -1 if the claim would pass or only a round trip would tell, and 0 if it waits for a permit. */
function knownWaitMs({ account, jointCost }: Charge): number {
  const answer = isLocal(account) ? account.peek(jointCost) : undefined;
  return answer?.allowed === false ? answer.retryAfterMs : -1;
}

export class JointWaiter<T> extends Waiter<T> {
  readonly #charges: readonly Charge[];
  readonly #ordered: readonly Charge[];
  readonly #toResult: (charges: readonly Charge[]) => T;
  /** The claim in whose queue it stands. */
  #claim: Charge;
  #unwatches: (() => void)[] = [];
  /**
   * A table with room for each key, but not for all, shows only in charging them. Undoing that wakes their queues,
   * where this waiter or its like may stand, so it is not tried again at every wake-up.
   */
  #lackOfRoom: { refusal: Answer; recheckAtMs: number } | undefined;

  constructor(wait: Wait, charges: readonly Charge[], toResult: (charges: readonly Charge[]) => T) {
    super(wait, charges[0].account);
    this.#charges = charges;
    this.#ordered = inChargingOrder(charges);
    this.#toResult = toResult;
    this.#claim = charges[0];
  }

  /** Starts at the limiter with the longest wait, which is where a timeout that is too short shows at once. */
  start(): Promise<T> {
    this.#giveUpIfHopeless();
    if (this.isOver) return this.promise;
    const waits = this.#charges.map(knownWaitMs);
    this.#standFor(this.#charges[waits.indexOf(waits.reduce((a, b) => Math.max(a, b)))]).join(this);
    if (!this.isOver) queueOf(this.#claim)?.letWait(this);
    if (!this.isOver)
      this.#unwatches = this.#charges.map(({ account }) => watchLimits(account.store, this.#giveUpIfHopeless));
    return this.promise;
  }

  /** Any of its limiters can be closed or lowered while it stands in another's queue. */
  readonly #giveUpIfHopeless = (): void => {
    for (const { account, jointCost } of this.#charges) {
      const rejection = certainRejection(account, jointCost);
      if (rejection !== undefined) this.refuse(rejection, undefined, account, jointCost);
    }
  };

  protected override end(): void {
    super.end();
    for (const unwatch of this.#unwatches.splice(0)) unwatch();
  }

  attempt(): Eventually<Answer | undefined> {
    const here = this.#claim;
    // A remote claim's look would be a round trip that the charge makes anyway.
    const looks = !here.account.store.remote || this.#withWaiterAhead() !== undefined;
    return andThen(looks && here.look(false), () => {
      if (this.isOver) return undefined;
      if (looks && here.isRefused) return here.answer;
      if (this.#stillLacksRoom()) return this.#lackOfRoom?.refusal;
      const withWaiterAhead = this.#withWaiterAhead();
      if (withWaiterAhead !== undefined) return this.#moveTo(withWaiterAhead);
      return andThen(chargeAll(this.#ordered, false), () => this.#finish());
    });
  }

  #withWaiterAhead(): Charge | undefined {
    return this.#charges.find((claim) => goesBefore(queueOf(claim)?.waiters.first ?? this, this));
  }

  #stillLacksRoom(): boolean {
    const last = this.#lackOfRoom;
    if (last === undefined) return false;
    return monotonicMs() < last.recheckAtMs && this.account.store.clock.nowMs() < last.refusal.retryAtMs;
  }

  #finish(): Answer | undefined {
    const refused = this.#claim.isRefused ? this.#claim : this.#charges.find(({ isRefused }) => isRefused);
    if (this.isOver) undoEach(this.#charges);
    else if (refused?.answer === undefined) {
      countAll(this.#charges);
      this.succeed(this.#toResult(this.#charges));
    } else if (queueOf(refused) !== this.queue) this.#moveTo(refused);
    else {
      const refusal = refused.answer;
      if (refusal.cause === 'full') this.#lackOfRoom = { refusal, recheckAtMs: monotonicMs() + FULL_TABLE_RECHECK_MS };
      return refusal;
    }
    return undefined;
  }

  #standFor(claim: Charge): Queue {
    this.#claim = claim;
    this.#lackOfRoom = undefined;
    this.account = claim.account;
    this.cost = claim.jointCost;
    return queuesOf(claim.account.store).open(claim.account);
  }

  #moveTo(claim: Charge): undefined {
    this.queue?.remove(this, false);
    this.#standFor(claim).insert(this);
    if (this.isOverdue) this.queue?.expire(this);
    return undefined;
  }
}
