// The kernel's verbs for one key, with their results read out of the seat into values.
import * as codes from '../../../assembly/codes.js';
import {
  BOOKED,
  EPOCH,
  PERMITS_HELD,
  PLACE,
  PLACE_SPENT,
  SEEN_SETTINGS,
  TICKS_PER_MS,
} from '../../../assembly/layout.js';
import type { View } from '../../model/spec.js';
import type { Account, Answer, Booking, Cause, Receipt, Store, Turn } from '../../model/store.js';
import type { KeyInput } from '../../model/types.js';
import { type Engine, NO_RECEIPT } from './engine/engine.js';
import { isTurnNoted, ThreadTurn } from './threads/turn.js';
import type { Watchers } from './threads/watchers.js';
import type { Tracker } from './tracking/tracker.js';

const { BLOCK, BOOK, CHARGE, DESCRIBED, DRY, LEAVE, LOCKS_OUT, PASSED, REFUNDABLE, RESET, TABLE_FULL, TAKE } = codes;
const SETTLEABLE = REFUNDABLE | codes.SETTLED_LATER;

/** A place that is due already. */
const AT_THE_FRONT = [0, 0];

export interface AccountStore extends Store {
  readonly engine: Engine;
  readonly watchers: Watchers;
  readonly holdsPermits: boolean;
  /** True if it freed any. Timers do this too, but not in a thread whose event loop never turns. */
  freePermitsOfEnded(): boolean;
  readonly tracker: Tracker | undefined;
}

function causeOf(outcome: number): Cause | undefined {
  if ((outcome & PASSED) !== 0) return undefined;
  if ((outcome & codes.NEVER_FITS) !== 0) return 'tooHigh';
  if ((outcome & TABLE_FULL) !== 0) return 'full';
  if ((outcome & codes.EARLY) !== 0) return 'notDue';
  return (outcome & codes.BLOCKED) !== 0 ? 'blocked' : 'limit';
}

export class MemoryAccount implements Account {
  readonly store: AccountStore;
  readonly view: View | undefined;
  readonly key: KeyInput | undefined;
  readonly high: number;
  readonly low: number;

  constructor(store: AccountStore, key: unknown, view: View | undefined, { high, low } = store.engine.identify(key)) {
    this.store = store;
    this.view = view;
    this.key = key as KeyInput | undefined;
    this.high = high;
    this.low = low;
  }

  #run(verb: number, amount: number): number {
    const { engine } = this.store;
    return engine.run(verb, engine.select(this), amount, this.viewFor(amount));
  }

  /** The numbers that the kernel judges this cost by. */
  protected viewFor(_cost: number): View | undefined {
    return this.view;
  }

  #receipt(outcome: number, amount: number): Receipt | undefined {
    if ((outcome & PASSED) === 0) return undefined;
    if (this.store.holdsPermits) return this.holdPermits(amount);
    const { engine } = this.store;
    const { stamp, life, position } = engine.lastCharge();
    return { account: this, stamp, life, position, settings: engine.ints[SEEN_SETTINGS >> 2] };
  }

  /** The receipt for permits that the kernel has just granted. */
  holdPermits(amount: number): Receipt {
    this.store.engine.floats[PERMITS_HELD >> 3] += amount;
    return { account: this, stamp: NO_RECEIPT.stamp, life: this.#lifeOfPermits(), position: -1, settings: 0 };
  }

  /** The kernel does not check a permit's receipt. Only a test's `resetAll` clears permits, and that makes them void. */
  #lifeOfPermits(): number {
    const { engine } = this.store;
    engine.settingsVersion();
    return engine.ints[EPOCH >> 2] + 1;
  }

  #ask(verb: number, cost: number): Answer {
    const { engine, holdsPermits } = this.store;
    const outcome = this.#run(verb, cost);
    if ((outcome & PASSED) === 0 && this.store.freePermitsOfEnded()) return this.#ask(verb, cost);
    const { allowed, capacity, remaining, retryAfterMs, resetAfterMs } = engine.lastDecision(outcome);
    return {
      allowed,
      capacity,
      remaining,
      retryAfterMs,
      resetAfterMs,
      cause: causeOf(outcome),
      retryAtMs: holdsPermits ? Infinity : engine.lastRetryAtMs(),
      receipt: (verb & DRY) === 0 ? this.#receipt(outcome, cost) : undefined,
      fallback: undefined,
    };
  }

  peek(cost: number): Answer {
    return this.#ask(TAKE | DESCRIBED | DRY, cost);
  }

  take(cost: number, locksOut: boolean, isFinal = false): Answer {
    const answer = this.#ask(TAKE | DESCRIBED | (isFinal ? REFUNDABLE : SETTLEABLE) | (locksOut ? LOCKS_OUT : 0), cost);
    if (!answer.allowed) this.store.tracker?.noteLockout(this.key);
    return answer;
  }

  /** What counts against the key now. It can be more than the limit. */
  used(): number {
    this.store.freePermitsOfEnded();
    this.#run(TAKE | DESCRIBED | DRY, 0);
    return this.store.engine.lastUsed();
  }

  charge(amount: number): Receipt | undefined {
    const receipt = this.#receipt(this.#run(CHARGE | SETTLEABLE, amount), amount);
    this.notify();
    return receipt;
  }

  /** Without a receipt it comes off whatever counts now. */
  refund(amount: number, receipt?: Receipt, held = amount): void {
    const { engine, holdsPermits } = this.store;
    if (holdsPermits && receipt !== undefined && receipt.life !== this.#lifeOfPermits()) return;
    // After an `update`, nothing tells how fast a bucket has drained since the charge.
    const isRateKnown = holdsPermits || held === Infinity || receipt?.settings === engine.settingsVersion();
    engine.refund(this, amount, receipt ?? NO_RECEIPT, isRateKnown ? held : 0, this.view);
    if (holdsPermits) engine.floats[PERMITS_HELD >> 3] -= amount;
    this.notify();
  }

  /** False if the table has no room for the key. */
  block(durationMs: number): boolean {
    const hasRoom = (this.#run(BLOCK, durationMs * TICKS_PER_MS) & TABLE_FULL) === 0;
    this.store.tracker?.noteBlock(this.key, this);
    this.notify();
    return hasRoom;
  }

  reset(): void {
    // First, so that it cannot take away the note of a block that follows the reset.
    this.store.tracker?.noteReset(this);
    this.#run(RESET, 0);
    this.notify();
  }

  book(cost: number, queuedCost: number, deadlineMs: number): Booking {
    const { engine, clock } = this.store;
    engine.floats[BOOKED >> 3] = queuedCost;
    const answer = this.#ask(BOOK, cost);
    if (answer.receipt === undefined) return answer;
    if (answer.retryAtMs <= deadlineMs || answer.retryAtMs <= clock.nowMs()) {
      return { ...answer, place: [engine.floats[PLACE >> 3], engine.floats[(PLACE >> 3) + 1]] };
    }
    engine.refund(this, cost, answer.receipt, Infinity);
    return { ...answer, allowed: false, cause: 'tooLate', receipt: undefined };
  }

  #leave(verb: number, cost: number, queuedCost: number, place: readonly number[], spent: number): Answer {
    const { floats } = this.store.engine;
    floats.set(place, PLACE >> 3);
    floats[PLACE_SPENT >> 3] = spent;
    floats[BOOKED >> 3] = queuedCost;
    return this.#ask(verb, cost);
  }

  leave(cost: number, queuedCost: number, booking: Booking | undefined, spent: number): Answer {
    return this.#leave(LEAVE, cost, queuedCost, booking?.place ?? AT_THE_FRONT, spent);
  }

  /** Could a caller whose place has come up leave now? */
  peekLeave(cost: number): Answer {
    return this.#leave(LEAVE | DRY, cost, 0, AT_THE_FRONT, 0);
  }

  /** Each `book` and `leave` charges anew for all that the queue has booked, so the latest receipt covers it all. */
  unbook(cost: number, booking: Booking, latest: Receipt | undefined): void {
    // A place that has not come up has not begun to drain, however old it is.
    this.refund(cost, latest ?? booking.receipt, Infinity);
  }

  /** Wakes those who watch this key, in every thread. */
  notify(): void {
    this.store.watchers.keyChanged(this);
  }

  watch(onChange: () => void): () => void {
    return this.store.watchers.add(this, onChange);
  }

  isAwaited(): boolean {
    return isTurnNoted(this.store.engine.views.ints, this);
  }

  openTurn(isPaced: boolean, wake: () => void): Turn {
    return new ThreadTurn(this.store.engine, this, {
      probe: (cost) => (isPaced ? this.peekLeave(cost) : this.peek(cost)),
      servesOneAtATime: isPaced,
      wake,
      signalOthers: () => this.store.watchers.signalOthers(this),
    });
  }
}
