// The permits that this thread holds in Redis. Each grant lapses there by itself unless it is renewed from here.

import { monotonicMs } from '../../clock/precise.js';
import { clearInterval, setInterval } from '../../clock/timers.js';
import { LimiterError } from '../../model/errors.js';
import { titleOf } from '../../model/spec.js';
import type { Account, Receipt } from '../../model/store.js';
import { warnOnce } from '../../model/warnings.js';
import { NO_POSITION, type Subject, VERBS } from './script/script.js';
import type { Sender } from './sender.js';

/** Two renewals in a row may fail. */
const RENEWALS_PER_TTL = 3;
const CHECKS_PER_TTL = 10;
const LONGEST_CHECK_MS = 1000;

/** What one call was granted. Waiters that asked together share it. */
export class PermitReceipt implements Receipt {
  readonly account: Account;
  readonly subject: Subject;
  readonly stamp = 0;
  readonly position = NO_POSITION;
  /** Its name in Redis. The caller chooses it, and so can give back a grant whose reply was lost. */
  readonly life = Math.floor(Math.random() * 2 ** 52);
  /** From before Redis last said that it has the grant. */
  confirmedAtMs = monotonicMs();
  #count = 0;
  /** What Redis is known to have at most. */
  storedCount: number;
  unansweredCalls = 0;
  #lapse: LimiterError | undefined;
  #onLapse: ((reason: LimiterError) => void)[] = [];

  constructor(account: Account, subject: Subject, cost: number) {
    this.account = account;
    this.subject = subject;
    this.storedCount = cost;
  }

  get count(): number {
    return this.#count;
  }

  set count(count: number) {
    this.account.store.addTo('permits', count - this.#count);
    this.#count = count;
  }

  onLapse(listener: (reason: LimiterError) => void): void {
    if (this.#lapse) listener(this.#lapse);
    else this.#onLapse.push(listener);
  }

  lapse(reason: LimiterError): void {
    this.count = 0;
    this.#lapse = reason;
    for (const listener of this.#onLapse.splice(0)) listener(reason);
  }
}

export class Permits {
  readonly #sender: Sender;
  readonly #ttlMs: number;
  readonly #checkMs: number;
  /** Also those that are released, until Redis has heard so or they have lapsed. */
  readonly #holdings = new Set<PermitReceipt>();
  #timer: NodeJS.Timeout | undefined;

  constructor(sender: Sender, ttlMs: number) {
    this.#sender = sender;
    this.#ttlMs = ttlMs;
    this.#checkMs = Math.min(LONGEST_CHECK_MS, ttlMs / CHECKS_PER_TTL);
  }

  /** `count` is 0 for a call that Redis may have granted without the caller knowing. */
  hold(holding: PermitReceipt, count: number): void {
    if (holding.storedCount === 0) return;
    holding.count = count;
    this.#holdings.add(holding);
    this.#timer ??= setInterval(this.#check, this.#checkMs).unref();
  }

  async release(holding: PermitReceipt, count: number): Promise<void> {
    if (holding.count === 0) return;
    holding.count -= count;
    await this.#store(holding);
  }

  releaseAll(): void {
    for (const holding of this.#holdings) {
      if (holding.count > 0) holding.lapse(this.#error('ERR_CLOSED', 'was closed, and gave back the permit'));
      if (holding.storedCount > 0) void this.#store(holding);
    }
  }

  /** Tells Redis what is still held, which also renews that. */
  async #store(holding: PermitReceipt): Promise<void> {
    const { subject, count, life } = holding;
    const sentAtMs = monotonicMs();
    holding.unansweredCalls++;
    const reply = await this.#sender.run(subject, VERBS.REFUND, count, 0, life);
    holding.unansweredCalls--;
    if (typeof reply === 'string') return;
    holding.storedCount = reply.allowed ? Math.min(holding.storedCount, count) : 0;
    holding.confirmedAtMs = Math.max(holding.confirmedAtMs, sentAtMs);
    if (holding.storedCount > 0) return;
    this.#holdings.delete(holding);
    this.#lose(holding, 'Redis no longer has it');
  }

  readonly #check = (): void => {
    const nowMs = monotonicMs();
    for (const holding of this.#holdings) {
      const ageMs = nowMs - holding.confirmedAtMs;
      // A check early, so that the holder hears of it before Redis can give the permit to another.
      if (ageMs + this.#checkMs >= this.#ttlMs) this.#lose(holding, 'it could not be renewed within permitTtl');
      const isDue = holding.count < holding.storedCount || ageMs >= this.#ttlMs / RENEWALS_PER_TTL;
      if (isDue && holding.unansweredCalls === 0) void this.#store(holding);
      if (ageMs >= this.#ttlMs) this.#holdings.delete(holding);
    }
    if (this.#holdings.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  };

  #lose(holding: PermitReceipt, why: string): void {
    if (holding.count === 0) return;
    const error = this.#error('ERR_STORE_UNAVAILABLE', `lost a permit that is in use: ${why}`);
    warnOnce(
      'WEIRGATE_PERMIT_LAPSED',
      this.#sender.stem,
      `${error.message} Work that ignores permit.signal goes on over the limit.`,
    );
    holding.lapse(error);
  }

  #error(code: LimiterError['code'], text: string): LimiterError {
    return new LimiterError(code, `${titleOf(this.#sender.spec)} ${text}.`);
  }
}
