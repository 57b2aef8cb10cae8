import { MAX_TIMER_MS } from '../../clock/precise.js';
import { clearInterval, setInterval } from '../../clock/timers.js';
import type { Clock } from '../../model/clock.js';
import type { Eventually } from '../../model/eventually.js';
import type { Account, Answer } from '../../model/store.js';
import type { Charge } from '../charge.js';
import { unwatchAbort, watchAbort } from './aborts.js';
import type { Line } from './line.js';
import { type Circumstances, type Rejection, reject } from './rejections.js';
import type { Wait } from './wait-options.js';

let arrivals = 0;
let parkedInThread = 0;
/** A pending `Atomics.waitAsync` would not keep the thread alive. */
let keepAlive: NodeJS.Timeout | undefined;

/** What a waiter needs of the queue that it stands in. */
export interface WaiterQueue {
  wake(): void;
  remove(waiter: Waiter, wasServed: boolean): void;
  /** Its deadline has come. */
  expire(waiter: Waiter): void;
  /** Asks the store for the first waiter, and serves those who pass. Undefined unless the first must wait. */
  serveFirst(): Eventually<Answer | undefined>;
}

/** One pending `acquire`, and a node of the queue that it stands in. */
export abstract class Waiter<T = unknown> {
  // One is made for each call. Declared fields and no # members leave V8 a constructor that it inlines.
  declare readonly arrival: number;
  declare readonly promise: Promise<T>;
  declare readonly wait: Wait;
  /** What it waits for in its present queue. */
  declare account: Account;
  declare cost: number;
  declare queue: WaiterQueue | undefined;
  declare line: Line<Waiter> | undefined;
  declare ahead: Waiter | undefined;
  declare behind: Waiter | undefined;
  declare isOver: boolean;
  declare isOverdue: boolean;
  declare private readonly clock: Clock;
  declare private readonly ownDeadlineMs: number;
  declare private resolve: (value: never) => void;
  declare private reject: (reason: unknown) => void;
  declare private cancelAlarm: (() => void) | undefined;
  declare private isParked: boolean;

  constructor(wait: Wait, account: Account) {
    this.arrival = arrivals++;
    this.queue = this.line = this.ahead = this.behind = this.cancelAlarm = undefined;
    this.isOver = this.isOverdue = this.isParked = false;
    this.wait = wait;
    this.account = account;
    this.cost = wait.cost;
    this.clock = account.store.clock;
    this.ownDeadlineMs = wait.timeoutMs === Infinity ? Infinity : this.clock.nowMs() + wait.timeoutMs;
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  /** Tries once, as the first of `queue`. Gives the refusal if it has to go on waiting there. */
  abstract attempt(queue: WaiterQueue): Eventually<Answer | undefined>;

  /** On the clock of the store that it waits for. */
  get deadlineMs(): number {
    const { clock } = this.account.store;
    if (clock === this.clock || this.ownDeadlineMs === Infinity) return this.ownDeadlineMs;
    return clock.nowMs() + (this.ownDeadlineMs - this.clock.nowMs());
  }

  /** Sets up what only a waiter that was not served at once needs. */
  park(): void {
    if (this.isParked || this.isOver) return;
    this.isParked = true;
    if (parkedInThread++ === 0) keepAlive = setInterval(() => {}, MAX_TIMER_MS);
    if (this.wait.signal !== undefined) watchAbort(this.wait.signal, this);
    if (this.ownDeadlineMs !== Infinity) this.cancelAlarm = this.clock.alarm(this.ownDeadlineMs, () => this.timeOut());
  }

  private timeOut(): void {
    // What comes free at the very deadline is still in time.
    this.queue?.wake();
    this.isOverdue = true;
    this.queue?.expire(this);
  }

  abort(): void {
    this.fail(this.wait.signal?.reason);
  }

  refuse(why: Rejection, circumstances?: Circumstances, account = this.account, cost = this.cost): void {
    if (!this.isOver) this.fail(reject(why, account, cost, this.wait.timeoutMs, circumstances));
  }

  protected succeed(value: T): void {
    this.end();
    this.queue?.remove(this, true);
    this.resolve(value as never);
  }

  private fail(reason: unknown): void {
    this.end();
    this.reject(reason);
    this.queue?.remove(this, false);
  }

  protected end(): void {
    this.isOver = true;
    if (!this.isParked) return;
    this.isParked = false;
    if (--parkedInThread === 0) clearInterval(keepAlive);
    if (this.wait.signal !== undefined) unwatchAbort(this.wait.signal, this);
    this.cancelAlarm?.();
  }
}

/** Makes what `acquire` resolves to. */
export type ToResult<T> = (charge: Charge) => T;

/** Waits on one limiter. */
export class SingleWaiter<T = unknown> extends Waiter<T> {
  declare private readonly toResult: ToResult<T>;

  constructor(wait: Wait, account: Account, toResult: ToResult<T>) {
    super(wait, account);
    this.toResult = toResult;
  }

  attempt(queue: WaiterQueue): Eventually<Answer | undefined> {
    return queue.serveFirst();
  }

  pass(charge: Charge): void {
    this.succeed(this.toResult(charge));
  }
}
