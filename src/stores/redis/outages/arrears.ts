// What Redis has yet to hear of from this thread: what a fallback admitted, and corrections that did not get through.
// Each is sent until it is known to have run, and no more.
import { sleep } from '../../../clock/timers.js';
import { holdsPermits } from '../../../model/algorithms.js';
import type { Clock } from '../../../model/clock.js';
import { titleOf } from '../../../model/spec.js';
import type { ChargeId } from '../../../model/store.js';
import { warnOnce } from '../../../model/warnings.js';
import { HISTORY_USES, type Subject, VERBS } from '../script/script.js';
import type { Sender } from '../sender.js';
import { GUARDING } from '../server/channel.js';
import type { LateOutcome } from '../server/request.js';
import { Debt, type DebtTerms } from './debt.js';

const MOST_DEBTS = 100_000;
const KEYS_AT_ONCE = 256;
const RETRY_MS = 250;
const SWEEP_EVERY_MS = 1000;
/** A debt has the name of its key in Redis. Of the key itself it keeps as much as `track` does. */
const LONGEST_KEPT_KEY = 128;

function withShortKey(subject: Subject): Subject {
  const { key } = subject;
  if (typeof key !== 'string' || key.length <= LONGEST_KEPT_KEY) return subject;
  // A slice alone would keep the whole string alive.
  return { ...subject, key: structuredClone(key.slice(0, LONGEST_KEPT_KEY)) };
}

export class Arrears {
  readonly #sender: Sender;
  readonly #clock: Clock;
  readonly #terms: DebtTerms;
  /** By their key in Redis, oldest first. */
  readonly #byKey = new Map<string, Set<Debt>>();
  #count = 0;
  #sweptAtMs = 0;
  #isCatchingUp = false;
  #isClosed = false;

  constructor(sender: Sender, clock: Clock, instances: number) {
    this.#sender = sender;
    this.#clock = clock;
    this.#terms = { spec: sender.spec, instances };
    // A permit whose grant went unanswered is given back by its name.
    if (holdsPermits(sender.spec)) return;
    sender.onStrayCharge = ({ subject }, reply) => void this.refund(subject, reply.granted, reply, reply.granted);
  }

  #newDebt(subject: Subject, redisKey = this.#sender.keyOf(subject)): Debt {
    return new Debt(this.#terms, withShortKey(subject), redisKey, this.#clock.nowMs());
  }

  #openDebt(redisKey: string): Debt | undefined {
    const nowMs = this.#clock.nowMs();
    let open: Debt | undefined;
    for (const debt of this.#byKey.get(redisKey) ?? []) {
      debt.age(nowMs);
      if (debt.isSettled) this.#unlist(debt);
      else if (debt.takesMore(nowMs)) open = debt;
    }
    return open;
  }

  #hasRoom(): boolean {
    const nowMs = this.#clock.nowMs();
    if (this.#count >= MOST_DEBTS && nowMs - this.#sweptAtMs >= SWEEP_EVERY_MS) {
      this.#sweptAtMs = nowMs;
      for (const redisKey of this.#byKey.keys()) this.#openDebt(redisKey);
    }
    if (this.#count < MOST_DEBTS) return true;
    const message =
      `${titleOf(this.#sender.spec)} keeps ${MOST_DEBTS} charges for Redis in this thread, and has room for no more. ` +
      "Until Redis is back, other keys are refused under onFailure: 'local', and otherwise go uncharged.";
    warnOnce('WEIRGATE_ARREARS_FULL', this.#sender.stem, message);
    return false;
  }

  hasRoomFor(subject: Subject): boolean {
    return this.#count < MOST_DEBTS || this.#openDebt(this.#sender.keyOf(subject)) !== undefined || this.#hasRoom();
  }

  #list(debt: Debt): void {
    const debts = this.#byKey.get(debt.redisKey) ?? new Set();
    if (debts.has(debt) || debt.isVoid || !this.#hasRoom()) return;
    this.#byKey.set(debt.redisKey, debts.add(debt));
    this.#count++;
    if (!this.#isCatchingUp) void this.#catchUp();
  }

  #unlist(debt: Debt): void {
    const debts = this.#byKey.get(debt.redisKey);
    if (!debts?.delete(debt)) return;
    this.#count--;
    if (debts.size === 0) this.#byKey.delete(debt.redisKey);
  }

  /** Notes what a fallback has admitted. */
  owe(subject: Subject, amount: number): Debt {
    const redisKey = this.#sender.keyOf(subject);
    const debt = this.#openDebt(redisKey) ?? this.#newDebt(subject, redisKey);
    debt.add(withShortKey(subject), amount, this.#clock.nowMs());
    if (!debt.isSettled) this.#list(debt);
    return debt;
  }

  /** Charges now if it can, and else later. */
  async charge(subject: Subject, amount: number): Promise<Debt> {
    const debt = this.#newDebt(subject);
    if (!this.#canSend(debt.redisKey)) return this.owe(subject, amount);
    debt.owed = amount;
    await this.#send(debt, GUARDING.BRIEF);
    return debt;
  }

  /** Likewise for a refund. `held` is what the charge still amounts to. */
  refund(subject: Subject, amount: number, { stamp, life, position }: ChargeId, held: number): Promise<void> {
    const debt = this.#newDebt(subject);
    debt.chargeId = { stamp, life, position };
    debt.charged = held;
    return this.forgive(debt, amount);
  }

  async forgive(debt: Debt, amount: number): Promise<void> {
    debt.age(this.#clock.nowMs());
    debt.forgive(amount);
    if (debt.owed >= 0) return;
    if (this.#canSend(debt.redisKey)) await this.#send(debt, GUARDING.BRIEF);
    else this.#list(debt);
  }

  #canSend(redisKey: string): boolean {
    return this.#sender.channel.linkFor(redisKey).isOpenFor(this.#sender.timeoutMs);
  }

  /** The key has been reset. */
  forget(subject: Subject): void {
    for (const debt of this.#byKey.get(this.#sender.keyOf(subject)) ?? []) {
      debt.isVoid = true;
      this.#unlist(debt);
    }
  }

  /** Sends what the key owes, so that Redis judges its next call with that. */
  sendAhead(subject: Subject): void {
    if (this.#count === 0) return;
    const redisKey = this.#sender.keyOf(subject);
    const debts = this.#byKey.get(redisKey);
    if (debts !== undefined && this.#canSend(redisKey))
      for (const debt of debts) void this.#send(debt, GUARDING.LASTING);
  }

  /** False if it is still open. */
  async #send(debt: Debt, guarding: number): Promise<boolean> {
    const sender = this.#sender;
    const nowMs = this.#clock.nowMs();
    if (this.#byKey.get(debt.redisKey)?.has(debt)) debt.age(nowMs);
    if (debt.isSettled) this.#unlist(debt);
    if (debt.isOut || debt.isSettled || debt.isVoid) return !debt.isOut;
    const { subject, redisKey, chargeId, charged } = debt;
    const amount = Math.ceil(debt.owed);
    const call =
      amount > 0 || chargeId === undefined
        ? sender.addHistory(sender.prepare(subject, VERBS.CHARGE, amount, Math.floor(nowMs - debt.atMs), 0, redisKey))
        : sender.prepare(subject, VERBS.REFUND, -amount, chargeId.stamp, chargeId.life, redisKey);
    if (amount <= 0 && chargeId !== undefined) {
      Object.assign(call, { position: chargeId.position, held: charged });
      if (chargeId.position >= 0) sender.addHistory(call, HISTORY_USES.HISTORY_KEPT);
    }
    Object.assign(debt, { owed: 0, charged: charged + amount, isOut: true });
    call.guarding = guarding;
    call.onLate = (outcome) => this.#conclude(debt, amount, nowMs, outcome);
    const outcome = await sender.send(call);
    if (outcome === 'foreignKey') debt.isVoid = true;
    if (outcome !== 'unanswered') this.#conclude(debt, amount, nowMs, typeof outcome === 'string' ? 'notRun' : outcome);
    else if (debt.isOut) this.#list(debt);
    return typeof outcome !== 'string';
  }

  #conclude(debt: Debt, amount: number, sentAtMs: number, outcome: LateOutcome): void {
    debt.isOut = false;
    // Where nobody can tell, it does what admits less.
    if (outcome === 'notRun' || (outcome === 'unknown' && amount > 0)) {
      debt.takeBack(amount, this.#clock.nowMs() - sentAtMs);
    } else if (typeof outcome !== 'string' && amount > 0) {
      debt.chargeId = { stamp: outcome.stamp, life: outcome.life, position: outcome.position };
    }
    if (debt.isSettled || debt.isVoid) this.#unlist(debt);
    else this.#list(debt);
  }

  async #catchUp(): Promise<void> {
    this.#isCatchingUp = true;
    for (let isGettingOn = false; this.#count > 0 && !this.#isClosed; isGettingOn = await this.#sendSome()) {
      if (!isGettingOn) await sleep(RETRY_MS, { ref: false });
    }
    this.#isCatchingUp = false;
  }

  /** Takes the keys in turn. True if anything got through. */
  async #sendSome(): Promise<boolean> {
    const sender = this.#sender;
    const sent: Promise<boolean>[] = [];
    let probe: Promise<boolean> | undefined;
    let left = Math.min(KEYS_AT_ONCE, this.#byKey.size);
    for (const [redisKey, debts] of this.#byKey) {
      if (left-- === 0) break;
      const [{ subject }] = debts;
      this.#byKey.delete(redisKey);
      this.#byKey.set(redisKey, debts);
      if (sender.channel.linkFor(redisKey).failure === undefined)
        for (const debt of debts) sent.push(this.#send(debt, GUARDING.LASTING));
      // A look leaves nothing in doubt if it goes unanswered.
      else
        probe ??= sender
          .send(sender.prepare(subject, VERBS.PEEK, 0, 0, 0, redisKey))
          .then((outcome) => typeof outcome !== 'string');
    }
    if (sent.length > 0) return (await Promise.all(sent)).includes(true);
    return (await probe) === true;
  }

  /** One last try. */
  async close(): Promise<void> {
    this.#isClosed = true;
    while (this.#count > 0 && (await this.#sendSome()));
    if (this.#count === 0) return;
    const message = `${titleOf(this.#sender.spec)} was closed with ${this.#count} charges or refunds that Redis has not confirmed.`;
    warnOnce('WEIRGATE_ARREARS_LOST', this.#sender.stem, message);
  }
}
