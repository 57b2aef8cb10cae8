// The script's verbs for one key.
import type { Eventually } from '../../model/eventually.js';
import type { View } from '../../model/spec.js';
import type { Account, AccountClaim, Answer, Booking, Cause, Receipt, Store, Turn } from '../../model/store.js';
import type { Decision, Key } from '../../model/types.js';
import type { MemoryAccount } from '../memory/account.js';
import type { Leases } from './leases/leases.js';
import type { Arrears } from './outages/arrears.js';
import type { Debt } from './outages/debt.js';
import type { AskLocal, Fallback } from './outages/fallback.js';
import { PermitReceipt, type Permits } from './permits.js';
import { NO_POSITION, type Reply, type Subject, VERBS, type Verb } from './script/script.js';
import type { Sender } from './sender.js';
import type { NoReply, Outcome, PendingCall } from './server/request.js';
import { type Part, takeTogether } from './together.js';

/** Nothing tells of a permit that another machine releases, so a waiter asks again after about this long. */
const PERMIT_RECHECK_MS = 40;
/** A leaky bucket's place that is this near is waited for without asking whether it has moved up. */
const NEAR_PLACE_MS = 100;

export interface AccountStore extends Store {
  readonly sender: Sender;
  readonly fallback: Fallback;
  readonly arrears: Arrears;
  readonly leases: Leases | undefined;
  readonly permits: Permits | undefined;
}

/** For a charge that Redis hears of through the arrears. */
interface DebtReceipt extends Receipt {
  readonly debt: Debt;
  /** If the local limiter was charged too. */
  readonly local: Receipt | undefined;
}

type Finish<T> = (answer: Answer) => T;

function asItIs(answer: Answer): Answer {
  return answer;
}

/** A call is judged by the numbers in force when it is made, not when it is sent. */
export function subjectOf(
  store: Store,
  key: Key | undefined,
  { high, low }: Pick<Account, 'high' | 'low'>,
  view: View | undefined,
): Subject {
  return { key, high, low, limit: store.limit(view), capacity: store.capacity(view), resetAtMs: view?.resetAtMs ?? 0 };
}

export function decisionOf({ allowed, used, waitMs, drainMs, blockedMs }: Reply, capacity: number): Decision {
  return {
    allowed,
    capacity,
    remaining: blockedMs > 0 ? 0 : Math.max(0, capacity - used),
    retryAfterMs: allowed ? 0 : waitMs,
    resetAfterMs: Math.max(drainMs, blockedMs),
  };
}

function causeOf({ allowed, waitMs, blockedMs }: Reply): Cause | undefined {
  if (allowed) return undefined;
  if (waitMs === Infinity) return 'tooHigh';
  return blockedMs > 0 ? 'blocked' : 'limit';
}

export class RedisAccount implements Account {
  readonly store: AccountStore;
  readonly view: View | undefined;
  readonly high: number;
  readonly low: number;
  readonly key: Key | undefined;
  readonly #local: MemoryAccount;

  constructor(store: AccountStore, key: Key | undefined, local: MemoryAccount) {
    this.store = store;
    this.view = local.view;
    this.high = local.high;
    this.low = local.low;
    this.key = key;
    this.#local = local;
  }

  #subject(): Subject {
    return subjectOf(this.store, this.key, this, this.view);
  }

  peek(cost: number): Eventually<Answer> {
    return this.ask(VERBS.PEEK, cost, true, asItIs);
  }

  take(cost: number, locksOut: boolean, isFinal = false): Eventually<Answer> {
    return this.ask(locksOut ? VERBS.TAKE : VERBS.TRY, cost, isFinal, asItIs);
  }

  /** `TAKE`, `TRY` or `PEEK`. Taking the next step along saves each decision a promise. */
  ask<T>(verb: Verb, cost: number, isFinal: boolean, finish: Finish<T>): Eventually<T> {
    const subject = this.#subject();
    const { leases, sender } = this.store;
    const reply =
      leases?.replyAtOnce(subject, verb, cost) ??
      (verb === VERBS.TAKE ? sender.floods?.recall(subject, cost) : undefined);
    if (reply === undefined) return this.#askRedis(subject, verb, cost, isFinal, finish);
    return finish(this.#answer(subject, reply, verb));
  }

  /** False if too many calls await an answer already. Otherwise what the key owes goes first. */
  #makeWayFor(subject: Subject): boolean {
    if (this.store.sender.isOverloaded()) return false;
    this.store.arrears.sendAhead(subject);
    return true;
  }

  #prepare(
    subject: Subject,
    verb: Verb,
    cost: number,
    isFinal: boolean,
    holding: PermitReceipt | undefined,
  ): PendingCall {
    const call = this.store.sender.prepare(subject, verb, cost, 0, holding?.life);
    return isFinal ? call : this.store.sender.addHistory(call);
  }

  #askRedis<T>(subject: Subject, verb: Verb, cost: number, isFinal: boolean, finish: Finish<T>): Eventually<T> {
    const { leases, sender, permits } = this.store;
    if (!this.#makeWayFor(subject)) return finish(this.#degraded('backlog', subject, verb, cost));
    const holding = permits && verb !== VERBS.PEEK ? new PermitReceipt(this, subject, cost) : undefined;
    const outcome =
      leases?.draw(subject, verb, cost) ?? sender.send(this.#prepare(subject, verb, cost, isFinal, holding));
    return outcome.then((reply) => finish(this.#read(subject, verb, cost, reply, holding)));
  }

  #read(subject: Subject, verb: Verb, cost: number, outcome: Outcome, holding: PermitReceipt | undefined): Answer {
    if (typeof outcome !== 'string') return this.#answer(subject, outcome, verb, holding);
    if (holding && outcome === 'unanswered') this.store.permits?.hold(holding, 0);
    return this.#degraded(outcome, subject, verb, cost);
  }

  #answer({ capacity }: Subject, reply: Reply, verb: Verb, holding?: PermitReceipt): Answer {
    const { allowed, waitMs, stamp, life, position } = reply;
    const { remaining, retryAfterMs, resetAfterMs } = decisionOf(reply, capacity);
    const { clock, permits } = this.store;
    const answer = {
      allowed,
      capacity,
      remaining,
      retryAfterMs,
      resetAfterMs,
      cause: causeOf(reply),
      retryAtMs: allowed ? 0 : clock.nowMs() + waitMs,
      receipt: allowed && verb !== VERBS.PEEK ? (holding ?? { account: this, stamp, life, position }) : undefined,
      fallback: undefined,
    };
    if (permits === undefined) return answer;
    if (answer.receipt && holding) permits.hold(holding, reply.granted);
    if (answer.cause !== 'limit') return { ...answer, resetAfterMs: 0 };
    const retryAtMs = clock.nowMs() + PERMIT_RECHECK_MS * (0.5 + Math.random());
    return { ...answer, retryAfterMs: 0, resetAfterMs: 0, retryAtMs };
  }

  #degraded(why: NoReply, subject: Subject, verb: Verb, cost: number): Answer {
    if (verb === VERBS.PEEK) return this.store.fallback.answer(why, subject, cost, (local) => local.peek(cost));
    return this.#chargeFallback(why, subject, cost, (local) => local.take(cost, verb === VERBS.TAKE));
  }

  /** What a fallback admits is owed to Redis. A permit is not, since it ends by itself. */
  #chargeFallback(why: NoReply, subject: Subject, cost: number, askLocal: AskLocal): Answer {
    const { fallback, arrears, permits } = this.store;
    const isUnrecordable = fallback.decidesLocally && !arrears.hasRoomFor(subject);
    const answer = fallback.answer(isUnrecordable ? 'backlog' : why, subject, cost, askLocal);
    if (!answer.allowed || permits !== undefined) return answer;
    return { ...answer, receipt: this.#receiptFor(arrears.owe(subject, cost), answer.receipt) };
  }

  #receiptFor(debt: Debt, local: Receipt | undefined): DebtReceipt {
    return { account: this, stamp: 0, life: 0, position: NO_POSITION, debt, local };
  }

  knownRefusal(cost: number): Answer | undefined {
    const subject = this.#subject();
    const reply = this.store.sender.floods?.recall(subject, cost);
    return reply && this.#answer(subject, reply, VERBS.TAKE);
  }

  /** A lease saves the round trip that joining would cost. */
  partition(): string | undefined {
    return this.store.leases ? undefined : this.store.sender.partitionOf(this.key);
  }

  takeTogether(claims: readonly AccountClaim[], locksOut: boolean): Promise<Answer[] | undefined> {
    return takeTogether(claims.map((claim) => (claim.account as RedisAccount).#part(claim, locksOut)));
  }

  #part({ cost, jointCost, isFinal }: AccountClaim, locksOut: boolean): Part {
    const subject = this.#subject();
    const holding = this.store.permits && new PermitReceipt(this, subject, cost);
    return {
      call: this.#prepare(subject, locksOut ? VERBS.TAKE : VERBS.TRY, cost, isFinal, holding),
      jointCost,
      isOverloaded: !this.#makeWayFor(subject),
      read: (outcome, verb, readCost) => this.#read(subject, verb, readCost, outcome, holding),
    };
  }

  async charge(amount: number): Promise<Receipt> {
    const subject = this.#subject();
    const { arrears, fallback } = this.store;
    const debt = await arrears.charge(subject, amount);
    const isLocalsConcern = fallback.decidesLocally && !debt.isSettled;
    return this.#receiptFor(debt, isLocalsConcern ? fallback.localAccount(subject).charge(amount) : undefined);
  }

  async refund(amount: number, receipt: Receipt | DebtReceipt, held: number): Promise<void> {
    const subject = this.#subject();
    const { arrears, leases, permits } = this.store;
    if ('debt' in receipt) {
      receipt.local?.account.refund(amount, receipt.local, held);
      await arrears.forgive(receipt.debt, amount);
    } else await (permits?.release(receipt as PermitReceipt, amount) ?? arrears.refund(subject, amount, receipt, held));
    leases?.forgetDenial(subject);
    this.#local.notify();
  }

  /** What counts against the key now, and how long it is blocked. Undefined if Redis gave no answer. */
  async state(): Promise<Pick<Reply, 'used' | 'blockedMs'> | undefined> {
    const { sender } = this.store;
    const reply = sender.isOverloaded() ? 'backlog' : await sender.run(this.#subject(), VERBS.PEEK, 0);
    return typeof reply === 'string' ? undefined : reply;
  }

  block(durationMs: number): Promise<boolean> {
    return this.#change('BLOCK', durationMs);
  }

  /** False if Redis gave no answer. */
  reset(): Promise<boolean> {
    return this.#change('RESET', 0);
  }

  async #change(verb: 'BLOCK' | 'RESET', amount: number): Promise<boolean> {
    const subject = this.#subject();
    const { arrears, leases, sender } = this.store;
    // Before, so that unspent tokens do not come off the count that follows a reset. After, for a draw meanwhile.
    leases?.end(subject);
    if (typeof (await sender.run(subject, VERBS[verb], amount)) === 'string') return false;
    leases?.end(subject);
    if (verb === 'RESET') arrears.forget(subject);
    this.#local.notify();
    return true;
  }

  async book(cost: number, queuedCost: number, deadlineMs: number): Promise<Booking> {
    const subject = this.#subject();
    const { sender, clock } = this.store;
    const longestWaitMs = Math.max(0, Math.ceil(deadlineMs - clock.nowMs()));
    const call = sender.addHistory(sender.prepare(subject, VERBS.BOOK, cost, longestWaitMs));
    const reply = this.#makeWayFor(subject) ? await sender.send(call) : 'backlog';
    if (typeof reply === 'string') {
      const book = (local: MemoryAccount) => local.book(cost, queuedCost, local.store.clock.nowMs() + longestWaitMs);
      return this.#chargeFallback(reply, subject, cost, book);
    }
    const answer = this.#answer(subject, reply, VERBS.BOOK);
    if (reply.allowed) return { ...answer, retryAtMs: reply.waitMs && clock.nowMs() + reply.waitMs };
    return reply.waitMs > 0 && answer.cause !== 'tooHigh' ? { ...answer, cause: 'tooLate' } : answer;
  }

  leave(cost: number, queuedCost: number, booking: Booking | undefined, spent: number): Eventually<Answer> {
    const subject = this.#subject();
    const { sender, fallback, clock, spec } = this.store;
    // The cost is booked already, so of what Redis has refused only a block applies.
    const leaveLocally = (why: NoReply): Answer => {
      const answer = fallback.answer(why, subject, 0, (local) => local.leave(cost, queuedCost, booking, spent));
      const booked = booking?.receipt as Receipt | DebtReceipt | undefined;
      if (!answer.allowed || booked === undefined) return answer;
      return { ...answer, receipt: 'debt' in booked ? this.#receiptFor(booked.debt, answer.receipt) : booked };
    };
    if (booking?.fallback === 'local') return leaveLocally('unsent');
    const askedAtMs = clock.nowMs();
    const dueAtMs = booking?.retryAtMs ? booking.retryAtMs + (spent * spec.windowMs) / subject.limit : 0;
    const dueInMs = Math.max(0, Math.ceil(dueAtMs - askedAtMs));
    const notDue = booking && dueInMs > 0 && { ...booking, allowed: false, receipt: undefined };
    const waitForPlace = notDue && ({ ...notDue, cause: 'notDue', retryAtMs: dueAtMs } as const);
    if (waitForPlace && dueInMs <= NEAR_PLACE_MS) return waitForPlace;
    return sender
      .send(sender.addHistory(sender.prepare(subject, VERBS.LEAVE, cost, dueInMs, queuedCost)))
      .then((reply) => {
        if (typeof reply === 'string') return waitForPlace || leaveLocally(reply);
        const answer = this.#answer(subject, reply, VERBS.LEAVE);
        // From before the round trip, which would otherwise be added to every gap between callers.
        return reply.allowed ? answer : { ...answer, retryAtMs: askedAtMs + reply.waitMs };
      });
  }

  peekLeave(): undefined {}

  unbook(cost: number, { receipt }: Booking): void {
    if (cost > 0) receipt?.account.refund(cost, receipt, Infinity);
  }

  watch(onChange: () => void): () => void {
    return this.#local.watch(onChange);
  }

  isAwaited(): boolean {
    return false;
  }

  /** A leaky bucket's places are in order already. */
  openTurn(isPaced: boolean): Turn | undefined {
    return isPaced ? undefined : this.store.sender.turns.open(() => this.#subject());
  }
}
