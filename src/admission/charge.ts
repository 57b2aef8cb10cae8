import { andThen, type Eventually } from '../model/eventually.js';
import type { Account, AccountClaim, Answer, LocalAccount, Receipt } from '../model/store.js';

/** A cost on an account, from the asking until it is settled or given back. Every result is read from one. */
export class Charge<Source = unknown> implements AccountClaim {
  // One is made for each call. Declared fields and no # members leave V8 a constructor that it inlines.
  declare readonly account: Account;
  declare readonly cost: number;
  declare readonly isFinal: boolean;
  /** What asked for it, such as a rule. */
  declare readonly source: Source;
  declare jointCost: number;
  /** Undefined until the store has been asked, and for permits that were taken without the numbers. */
  declare answer: Answer | undefined;
  /** Hears of what is given back, before the store does. */
  declare onReturn: ((amount: number) => void) | undefined;
  declare private receipt: Receipt | undefined;
  /** What has not been given back. */
  declare private held: number;
  declare private isSettled: boolean;
  declare private refundExcess: (() => Eventually<unknown>) | undefined;

  constructor(account: Account, cost: number, isFinal = false, source?: Source) {
    this.account = account;
    this.cost = this.jointCost = cost;
    this.isFinal = isFinal;
    this.source = source as Source;
    this.answer = this.onReturn = this.receipt = this.refundExcess = undefined;
    this.held = 0;
    this.isSettled = false;
  }

  get isRefused(): boolean {
    return this.answer?.allowed === false;
  }

  get isHeld(): boolean {
    return this.held > 0;
  }

  accept(answer: Answer, cost = this.cost): this {
    this.answer = answer;
    this.receipt = answer.receipt;
    this.held = answer.receipt === undefined ? 0 : cost;
    this.isSettled = false;
    return this;
  }

  take(locksOut: boolean, cost = this.cost): Eventually<this> {
    const answer = this.account.take(cost, locksOut, this.isFinal);
    return answer instanceof Promise ? answer.then((known) => this.accept(known, cost)) : this.accept(answer, cost);
  }

  /** On a local account: takes the cost and counts that, if it fits. Permits that are plainly free need no answer. */
  tryAtOnce(): boolean {
    const account = this.account as LocalAccount;
    this.receipt = account.store.holdsPermits ? account.tryPermit(this.cost) : undefined;
    if (this.receipt !== undefined) this.held = this.cost;
    else if (!this.accept(account.take(this.cost, false)).isRefused) this.count();
    return !this.isRefused;
  }

  /** Finds out whether it would pass, and charges nothing. */
  look(locksOut: boolean): Eventually<unknown> {
    return andThen(this.account.peek(this.jointCost), (answer) => {
      this.accept(answer);
      // A refusal is repeated as a `take`, since a peek starts no lockout and sets no bucket's rate.
      return answer.allowed || andThen(this.take(locksOut, this.jointCost), () => this.undo());
    });
  }

  /** Adds its answer to its limiter's stats. */
  count(): this {
    if (this.answer !== undefined) this.account.store.count(this.answer, this.account.key);
    return this;
  }

  settle(actualCost: number): Eventually<unknown> {
    const { receipt } = this;
    if (receipt === undefined || this.isSettled) return undefined;
    this.isSettled = true;
    const excess = actualCost - this.held;
    if (excess <= 0) return this.lowerTo(actualCost);
    const charged = receipt.account.charge(excess);
    this.refundExcess = () => andThen(charged, (second) => second?.account.refund(excess, second, excess));
    return charged;
  }

  /** Gives everything back. With `wasOverloaded`, an adaptive limit learns from how long the permits were held. */
  giveBack(wasOverloaded?: boolean): Eventually<unknown> {
    if (wasOverloaded !== undefined && this.held > 0) this.receipt?.report?.(wasOverloaded);
    const { refundExcess } = this;
    this.refundExcess = undefined;
    this.isSettled = true;
    return refundExcess === undefined ? this.lowerTo(0) : andThen(refundExcess(), () => this.lowerTo(0));
  }

  /** Gives everything back, and answers as if it had only looked. */
  undo(): Eventually<unknown> {
    const { answer } = this;
    if (answer?.receipt === undefined) return undefined;
    const remaining = Math.min(answer.capacity, answer.remaining + this.held);
    const givenBack = this.giveBack();
    this.answer = { ...answer, remaining, receipt: undefined };
    return givenBack;
  }

  /** Calls back if the store stops holding what has not been given back. */
  onLapse(listener: (reason: unknown) => void): void {
    this.receipt?.onLapse?.((reason) => this.held > 0 && listener(reason));
  }

  private lowerTo(amount: number): Eventually<void> {
    const { held, receipt } = this;
    this.held = amount;
    if (held <= amount) return undefined;
    this.onReturn?.(held - amount);
    return receipt?.account.refund(held - amount, receipt, held);
  }
}

/** A charge that its store has answered. */
export type Answered<Source = unknown> = Charge<Source> & { answer: Answer };

export function isAnswered<Source>(charge: Charge<Source>): charge is Answered<Source> {
  return charge.answer !== undefined;
}
