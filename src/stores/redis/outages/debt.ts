// What one key owes Redis from one stretch of time, or is owed by it.
import { periodEndMs } from '../../../clock/calendar.js';
import { ALGORITHMS } from '../../../model/algorithms.js';
import type { Spec } from '../../../model/spec.js';
import type { ChargeId } from '../../../model/store.js';
import type { Subject } from '../script/script.js';

/** A log's charges within this share of its window are kept as one, dated as the last of them. */
const LOG_SLOTS = 100;

export interface DebtTerms {
  readonly spec: Spec;
  /** How many stand in for Redis. A bucket's debt drains at one's share of the rate. */
  readonly instances: number;
}

function endOfFixedWindow({ calendar, alignsToClock, windowMs }: Spec, { resetAtMs }: Subject, nowMs: number): number {
  if (resetAtMs > nowMs) return resetAtMs;
  if (calendar !== undefined) return endOfPeriod(calendar, nowMs);
  return nowMs + windowMs - (alignsToClock ? nowMs % windowMs : 0);
}

const periods = new WeakMap<object, { fromMs: number; endMs: number }>();

function endOfPeriod(calendar: NonNullable<Spec['calendar']>, nowMs: number): number {
  let period = periods.get(calendar);
  if (period === undefined || nowMs < period.fromMs || nowMs >= period.endMs) {
    period = { fromMs: nowMs, endMs: periodEndMs(calendar, nowMs) };
    periods.set(calendar, period);
  }
  return period.endMs;
}

/** Times are Unix milliseconds. */
export class Debt {
  readonly redisKey: string;
  subject: Subject;
  /** Negative for a refund. */
  owed = 0;
  /** What Redis has been charged for it, or is being charged. A refund is no more than this. */
  charged = 0;
  /** Where that went. */
  chargeId: ChargeId | undefined;
  /** A command for it is on its way, or in doubt. */
  isOut = false;
  /** It has been dropped, as by a reset. */
  isVoid = false;
  /** The time that Redis dates it by. */
  atMs: number;
  readonly #terms: DebtTerms;
  /** Until then further charges join it. */
  readonly #openUntilMs: number;

  constructor(terms: DebtTerms, subject: Subject, redisKey: string, nowMs: number) {
    const { spec } = terms;
    const { frees, endsAtOnce, keepsEntries } = ALGORITHMS[spec.kind];
    this.#terms = terms;
    this.subject = subject;
    this.redisKey = redisKey;
    this.atMs = nowMs;
    if (frees === 'evenly') this.#openUntilMs = Infinity;
    else if (endsAtOnce) this.#openUntilMs = endOfFixedWindow(spec, subject, nowMs);
    else {
      const slotMs = spec.windowMs / (keepsEntries ? LOG_SLOTS : spec.ringLength);
      this.#openUntilMs = (Math.floor(nowMs / slotMs) + 1) * slotMs;
    }
  }

  get isSettled(): boolean {
    return this.owed === 0 && !this.isOut;
  }

  /** What a bucket would not have drained in that time. */
  #leftOf(amount: number, durationMs: number): number {
    const { spec, instances } = this.#terms;
    if (amount <= 0 || ALGORITHMS[spec.kind].frees !== 'evenly') return amount;
    return Math.max(0, amount - (durationMs * this.subject.limit) / instances / spec.windowMs);
  }

  /** Takes off what would have stopped counting by now. Redis is the judge of a refund. */
  age(nowMs: number): void {
    const { spec } = this.#terms;
    const { frees, endsAtOnce } = ALGORITHMS[spec.kind];
    if (frees === 'evenly') {
      this.owed = this.#leftOf(this.owed, nowMs - this.atMs);
      this.atMs = nowMs;
    } else if (nowMs >= (endsAtOnce ? this.#openUntilMs : this.atMs + spec.windowMs)) {
      this.owed = Math.min(0, this.owed);
    }
  }

  takesMore(nowMs: number): boolean {
    return nowMs < this.#openUntilMs && this.owed >= 0 && !this.isSettled;
  }

  add(subject: Subject, amount: number, nowMs: number): void {
    this.owed += amount;
    if (ALGORITHMS[this.#terms.spec.kind].endsAtOnce) return;
    this.subject = subject;
    this.atMs = nowMs;
  }

  /** A command for this amount, sent that long ago, has not run. */
  takeBack(amount: number, agoMs: number): void {
    this.charged -= amount;
    this.forgive(-this.#leftOf(amount, agoMs));
  }

  forgive(amount: number): void {
    this.owed = Math.max(this.owed - amount, -this.charged) + 0;
  }
}
