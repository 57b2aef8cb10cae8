// The kernel's verbs for one key, with their results read out of the seat into values.
import * as codes from '../../../assembly/codes.js';
import * as layout from '../../../assembly/layout.js';
import { checkKey } from '../../model/input.js';
import type { View } from '../../model/spec.js';
import type { Answer, Booking, Cause, LocalAccount, Receipt, Store, Turn } from '../../model/store.js';
import type { Key } from '../../model/types.js';
import { type Engine, type KeyHash, NO_RECEIPT } from './engine/engine.js';
import { hasSecondThread } from './engine/seats.js';
import { LONG_MS, type SavingArea } from './saving/area.js';
import { isTurnNoted, ThreadTurn } from './threads/turn.js';
import type { Watchers } from './threads/watchers.js';
import type { Tracker } from './tracking/tracker.js';

const { BLOCK, BOOK, CHARGE, DESCRIBED, DRY, LEAVE, LOCKS_OUT, PASSED, REFUNDABLE, RESET, TABLE_FULL, TAKE } = codes;
const EPOCH_BITS = 10;
/** V8 keeps these without a box. */
const SMALL_INTEGER = 2 ** 30 - 1;

/** A place that is due already. */
const AT_THE_FRONT = [0, 0];

export interface AccountStore extends Store {
  readonly engine: Engine;
  readonly watchers: Watchers;
  readonly saving: SavingArea;
  readonly isGone: boolean;
  checkSeated(): void;
  /** A key that has only final charges needs no record. */
  readonly packsKeys: boolean;
  /** True if it freed any. Timers do this too, but not in a thread whose event loop never turns. */
  freePermitsOfEnded(): boolean;
  readonly tracker: Tracker | undefined;
}

function causeOf(outcome: number): Cause {
  if ((outcome & codes.NEVER_FITS) !== 0) return 'tooHigh';
  if ((outcome & TABLE_FULL) !== 0) return 'full';
  if ((outcome & codes.EARLY) !== 0) return 'notDue';
  return (outcome & codes.BLOCKED) !== 0 ? 'blocked' : 'limit';
}

export class MemoryAccount implements LocalAccount {
  // One is made for each call. Declared fields and no # members leave V8 a constructor that it inlines.
  declare readonly store: AccountStore;
  declare readonly view: View | undefined;
  declare readonly key: Key | undefined;
  declare private isHashed: boolean;
  declare private hashHigh: number;
  declare private hashLow: number;

  constructor(store: AccountStore, key: unknown, view: View | undefined) {
    checkKey(key);
    this.store = store;
    this.view = view;
    this.key = key as Key | undefined;
    this.isHashed = false;
    this.hashHigh = this.hashLow = 0;
  }

  get high(): number {
    if (!this.isHashed) this.keepHash(this.store.engine.identify(this.key));
    return this.hashHigh;
  }

  get low(): number {
    if (!this.isHashed) this.keepHash(this.store.engine.identify(this.key));
    return this.hashLow;
  }

  private keepHash({ high, low }: KeyHash): void {
    this.isHashed = true;
    this.hashHigh = high;
    this.hashLow = low;
  }

  /** The first call hashes the key on its way. */
  private run(verb: number, amount: number): number {
    const { engine } = this.store;
    this.store.checkSeated();
    if (this.isHashed) return engine.run(verb, engine.select(this), amount, this.viewFor(amount));
    const outcome = engine.runOn(verb, this.key, amount, this.viewFor(amount));
    this.keepHash(engine.lastHash());
    return outcome;
  }

  /** The numbers that the kernel judges this cost by. */
  protected viewFor(_cost: number): View | undefined {
    return this.view;
  }

  private get resetCountIndex(): number {
    return (layout.RESET_COUNTS >> 2) + (this.low & (layout.RESET_COUNT_SLOTS - 1));
  }

  /** Changes with each `clear`, and each `reset` of this key or a few others. Only a test's `resetAll` clears permits. */
  private era(): number {
    const { engine, holdsPermits } = this.store;
    engine.settingsVersion();
    const resets = holdsPermits ? 0 : engine.views.ints[this.resetCountIndex];
    return ((resets << EPOCH_BITS) | engine.ints[layout.EPOCH >> 2]) & SMALL_INTEGER;
  }

  /** For the charge that the kernel has just made. */
  private receipt(amount: number): Receipt {
    const { floats, ints } = this.store.engine;
    const settings = ints[layout.SEEN_SETTINGS >> 2];
    if (this.store.holdsPermits) {
      floats[layout.PERMITS_HELD >> 3] += amount;
      return { account: this, stamp: codes.NO_STAMP, life: 0, position: -1, settings, era: this.era() };
    }
    const stamp = floats[layout.RECEIPT_STAMP >> 3];
    const position = floats[layout.RECEIPT_POSITION >> 3];
    return { account: this, stamp, life: ints[layout.RECEIPT_LIFE >> 2], position, settings, era: undefined };
  }

  /** The kernel keeps no life for it, which leaves the key packed. */
  private packedReceipt(era: number): Receipt {
    const { engine, spec } = this.store;
    let stamp = engine.floats[(spec.kind === 'slidingWindow' ? layout.SEGMENT : layout.MOMENT) >> 3];
    if (spec.kind === 'fixedWindow') stamp += engine.floats[layout.REST_TICKS >> 3];
    const settings = engine.ints[layout.SEEN_SETTINGS >> 2];
    return { account: this, stamp, life: codes.ANY_LIFE, position: -Infinity, settings, era };
  }

  private ask(verb: number, cost: number, packedEra?: number): Answer {
    const { engine, holdsPermits } = this.store;
    const outcome = this.run(verb, cost);
    const allowed = (outcome & PASSED) !== 0;
    if (!allowed && this.store.freePermitsOfEnded()) return this.ask(verb, cost);
    let receipt: Receipt | undefined;
    if (allowed && (verb & DRY) === 0)
      receipt = packedEra === undefined ? this.receipt(cost) : this.packedReceipt(packedEra);
    return {
      allowed,
      capacity: engine.lastCapacity(),
      remaining: engine.lastRemaining(outcome),
      retryAfterMs: engine.lastWaitMs(layout.RETRY_TICKS),
      resetAfterMs: engine.lastWaitMs(layout.REST_TICKS),
      cause: allowed ? undefined : causeOf(outcome),
      retryAtMs: allowed && verb !== BOOK ? 0 : holdsPermits ? Infinity : engine.lastRetryAtMs(),
      receipt,
      fallback: undefined,
    };
  }

  tryPermit(cost: number): Receipt | undefined {
    if ((this.run(TAKE, cost) & PASSED) === 0) return undefined;
    this.store.engine.count(true);
    return this.receipt(cost);
  }

  fits(cost: number): boolean {
    return (this.run(TAKE | DRY, cost) & PASSED) !== 0;
  }

  peek(cost: number): Answer {
    return this.ask(TAKE | DESCRIBED | DRY, cost);
  }

  take(cost: number, locksOut: boolean, isFinal = false): Answer {
    const verb = TAKE | DESCRIBED | (locksOut ? LOCKS_OUT : 0);
    const staysPacked = isFinal && this.store.packsKeys && this.view?.resetAtMs === undefined;
    const answer = staysPacked ? this.ask(verb, cost, this.era()) : this.ask(verb | REFUNDABLE, cost);
    if (!answer.allowed) this.store.tracker?.noteLockout(this.key);
    return answer;
  }

  /** What counts against the key now. It can be more than the limit. */
  used(): number {
    this.store.freePermitsOfEnded();
    this.run(TAKE | DESCRIBED | DRY, 0);
    return this.store.engine.lastUsed();
  }

  charge(amount: number): Receipt | undefined {
    if (this.store.isGone) return undefined;
    const receipt = (this.run(CHARGE | REFUNDABLE, amount) & PASSED) === 0 ? undefined : this.receipt(amount);
    this.notify();
    return receipt;
  }

  /** Without a receipt it comes off whatever counts now. */
  refund(amount: number, receipt?: Receipt, held = amount): void {
    const { engine, holdsPermits } = this.store;
    if (this.store.isGone || (receipt?.era !== undefined && receipt.era !== this.era())) return;
    // After an `update`, nothing tells how fast a bucket has drained since the charge.
    const isRateKnown = holdsPermits || held === Infinity || receipt?.settings === engine.settingsVersion();
    engine.refund(this, amount, receipt ?? NO_RECEIPT, isRateKnown ? held : 0, this.view);
    if (holdsPermits) engine.floats[layout.PERMITS_HELD >> 3] -= amount;
    this.notify();
  }

  /** False if the table has no room for the key. */
  block(durationMs: number): boolean {
    const hasRoom = (this.run(BLOCK, durationMs * layout.TICKS_PER_MS) & TABLE_FULL) === 0;
    if (durationMs >= LONG_MS) this.store.saving.noteLasting(durationMs);
    this.store.tracker?.noteBlock(this.key, this);
    this.notify();
    return hasRoom;
  }

  reset(): void {
    // First, so that it cannot take away the note of a block that follows the reset.
    this.store.tracker?.noteReset(this);
    // Before, so that an earlier charge's refund stays away from later ones, and after, for a charge made meanwhile.
    const { ints } = this.store.engine.views;
    Atomics.add(ints, this.resetCountIndex, 1);
    this.run(RESET, 0);
    Atomics.add(ints, this.resetCountIndex, 1);
    this.notify();
  }

  book(cost: number, queuedCost: number, deadlineMs: number): Booking {
    const { engine, clock } = this.store;
    engine.floats[layout.BOOKED >> 3] = queuedCost;
    const answer = this.ask(BOOK, cost);
    if (answer.receipt === undefined) return answer;
    if (answer.retryAtMs <= deadlineMs || answer.retryAtMs <= clock.nowMs()) {
      return { ...answer, place: [engine.floats[layout.PLACE >> 3], engine.floats[(layout.PLACE >> 3) + 1]] };
    }
    engine.refund(this, cost, answer.receipt, Infinity);
    return { ...answer, allowed: false, cause: 'tooLate', receipt: undefined };
  }

  private askToLeave(verb: number, cost: number, queuedCost: number, place: readonly number[], spent: number): Answer {
    const { floats } = this.store.engine;
    floats.set(place, layout.PLACE >> 3);
    floats[layout.PLACE_SPENT >> 3] = spent;
    floats[layout.BOOKED >> 3] = queuedCost;
    return this.ask(verb, cost);
  }

  leave(cost: number, queuedCost: number, booking: Booking | undefined, spent: number): Answer {
    return this.askToLeave(LEAVE, cost, queuedCost, booking?.place ?? AT_THE_FRONT, spent);
  }

  /** Could a caller whose place has come up leave now? */
  peekLeave(cost: number): Answer {
    return this.askToLeave(LEAVE | DRY, cost, 0, AT_THE_FRONT, 0);
  }

  /** Each `book` and `leave` charges anew for all that the queue has booked, so the latest receipt covers it all. */
  unbook(cost: number, booking: Booking, latest: Receipt | undefined): void {
    // A place that has not come up has not begun to drain, however old it is.
    this.refund(cost, latest ?? booking.receipt, Infinity);
  }

  /** Wakes those who watch this key, in every thread. */
  notify(): void {
    this.store.saving.noteChange();
    this.store.watchers.keyChanged(this);
  }

  watch(onChange: () => void): () => void {
    return this.store.watchers.add(this, onChange);
  }

  isAwaited(): boolean {
    const { ints } = this.store.engine.views;
    return hasSecondThread(ints) && isTurnNoted(ints, this);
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
