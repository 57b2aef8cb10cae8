import { andThen, type Eventually } from '../model/eventually.js';
import type { Receipt } from '../model/store.js';

/** What a key was charged, kept so that it can be corrected or undone. */
export class Charge {
  readonly #receipt: Receipt;
  #amount: number;
  #excess: Eventually<Charge | undefined>;
  #isSettled = false;

  constructor(receipt: Receipt, amount: number) {
    this.#receipt = receipt;
    this.#amount = amount;
  }

  settle(actualCost: number): Eventually<unknown> {
    if (this.#isSettled) return undefined;
    this.#isSettled = true;
    const excess = actualCost - this.#amount;
    if (excess <= 0) return this.#lowerTo(actualCost);
    this.#excess = andThen(this.#receipt.account.charge(excess), (receipt) => chargeOf(receipt, excess));
    return this.#excess;
  }

  undo(): Eventually<unknown> {
    this.#isSettled = true;
    if (this.#excess === undefined) return this.#lowerTo(0);
    return andThen(this.#excess, (excess) => andThen(excess?.undo(), () => this.#lowerTo(0)));
  }

  /** Calls back if the store stops holding what has not been given back. */
  onLapse(listener: (reason: unknown) => void): void {
    this.#receipt.onLapse?.((reason) => this.#amount > 0 && listener(reason));
  }

  #lowerTo(amount: number): Eventually<void> {
    const held = this.#amount;
    this.#amount = amount;
    return held > amount ? this.#receipt.account.refund(held - amount, this.#receipt, held) : undefined;
  }
}

export function chargeOf(receipt: Receipt | undefined, amount: number): Charge | undefined {
  return receipt && new Charge(receipt, amount);
}

/** Aborts when any of the charges lapses. */
export function lapseSignalOf(charges: readonly (Charge | undefined)[]): AbortSignal {
  const controller = new AbortController();
  for (const charge of charges) charge?.onLapse((reason) => controller.abort(reason));
  return controller.signal;
}
