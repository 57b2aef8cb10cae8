// A pending `acquireAll`. It stands in the queue of one limiter that refuses it, so it holds up nobody who needs only
// the others, and keeps its place in the order of arrival when it has to move on to another.
import { monotonicMs } from '../../clock/precise.js';
import { andThen, type Eventually } from '../../model/eventually.js';
import { type Answer, isLocal } from '../../model/store.js';
import type { Charge } from '../charge.js';
import { chargeAll, inChargingOrder } from '../claims/all-or-nothing.js';
import { countAll } from '../claims/grant.js';
import { undoEach } from '../claims/local.js';
import { Convoy, placeOf, type Traveller } from './convoy.js';
import { watchLimits } from './limits-watch.js';
import { FULL_TABLE_RECHECK_MS, type Queue } from './queue.js';
import { queuesOf } from './queues.js';
import { certainRejection } from './rejections.js';
import type { Wait } from './wait-options.js';
import { Waiter } from './waiter.js';

/** After so many moves, the queues that it leaves keep room for it. */
const PATIENT_MOVES = 2;
/** For so long at first, and each time for twice as long. Whoever holds what it waits for may be waiting for that room. */
const FIRST_KEEP_MS = 1000;

function queueOf({ account }: Charge): Queue | undefined {
  return queuesOf(account.store).find(account, true);
}

/** -1 if the claim would pass or only a round trip would tell, and 0 if it waits for a permit. */
function knownWaitMs({ account, jointCost }: Charge): number {
  const answer = isLocal(account) ? account.peek(jointCost) : undefined;
  return answer?.allowed === false ? answer.retryAfterMs : -1;
}

export class JointWaiter<T> extends Waiter<T> implements Traveller {
  convoy: Convoy | undefined;
  readonly #charges: readonly Charge[];
  readonly #ordered: readonly Charge[];
  readonly #toResult: (charges: readonly Charge[]) => T;
  /** The claim in whose queue it stands. */
  #claim: Charge;
  #place = '';
  #moves = 0;
  #keepingRoom: Queue[] = [];
  #keepMs = FIRST_KEEP_MS;
  #cancelKeeping: (() => void) | undefined;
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
    this.convoy?.handOn(this, this.#place);
    this.#stopKeepingRoom();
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
    return this.#charges.find((claim) => {
      const queue = queueOf(claim);
      if (queue === undefined || queue === this.queue || queue.keptRoom?.waiter === this) return false;
      return !queue.waiters.wouldLead(this, queuesOf(claim.account.store).holdingsOf(claim.account, this.wait));
    });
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
      for (const charge of this.#charges) {
        queuesOf(charge.account.store).noteHeld(charge, this.wait);
        if (charge !== this.#claim) queueOf(charge)?.waiters.noteServed(this.wait, charge.cost);
      }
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
    const queue = queuesOf(claim.account.store).open(claim.account, true);
    this.#place = placeOf(queue);
    return queue;
  }

  #moveTo(claim: Charge): undefined {
    const [left, from, leftCost] = [this.queue as Queue, this.#place, this.cost];
    if (++this.#moves > PATIENT_MOVES) this.#keepRoomIn(left, leftCost);
    left.remove(this, false);
    const queue = this.#standFor(claim);
    if (Convoy.follows(this, from, this.#place)) {
      this.#stopKeepingRoom();
      // It may have been made just now, and is then forgotten.
      if (queue.waiters.count === 0) queue.wake();
    } else queue.insert(this);
    if (this.isOverdue) this.queue?.expire(this);
    return undefined;
  }

  rejoin(place: string): void {
    const isThere = (claim: Charge) => queueOf(claim) !== undefined && placeOf(queueOf(claim) as Queue) === place;
    this.#standFor(this.#charges.find(isThere) ?? this.#claim).insert(this);
  }

  #keepRoomIn(queue: Queue, cost: number): void {
    if (queue.keptRoom !== undefined && queue.keptRoom.waiter.arrival <= this.arrival) return;
    queue.keptRoom = { waiter: this, cost };
    this.#keepingRoom.push(queue);
    const { clock } = queue.account.store;
    this.#cancelKeeping ??= clock.alarm(clock.nowMs() + this.#keepMs, () => {
      this.#keepMs *= 2;
      this.#stopKeepingRoom();
    });
  }

  #stopKeepingRoom(): void {
    this.#cancelKeeping?.();
    this.#cancelKeeping = undefined;
    for (const queue of this.#keepingRoom.splice(0)) {
      if (queue.keptRoom?.waiter !== this) continue;
      queue.keptRoom = undefined;
      queue.wake();
    }
  }
}
