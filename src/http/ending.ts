// When a request is over, so that its permits return and its true costs are asked for.
import { releasePermits } from '../admission/claims/grant.js';
import { monotonicMs } from '../clock/precise.js';
import { clearTimeout, setTimeout } from '../clock/timers.js';
import { isEstimate, settleEstimate } from '../rules/settling.js';
import type { EndListener, Exchange } from './exchange.js';

/** Nothing is settled before the status is final, or a client could hang up and pass for a success. */
export class Ending implements EndListener {
  readonly #exchange: Exchange;
  readonly #startedAtMs = monotonicMs();
  #timer: NodeJS.Timeout | undefined;
  #hasEnded = false;
  #hasSettled = false;

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
  }

  onEnd(status: number | undefined): boolean {
    if (this.#hasSettled && this.#hasEnded) return false;
    if (!this.#hasEnded && status !== undefined) this.#exchange.settings.holdTimes.noteAnswer(this.#startedAtMs);
    this.#hasEnded = true;
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    releasePermits(this.#exchange.charges, false);
    return this.settle(status);
  }

  onClientLeft(): void {
    const { settings, charges } = this.#exchange;
    const closedAtMs = monotonicMs();
    // Slower answers may come meanwhile.
    const check = () => {
      const leftMs = settings.holdTimes.endsAtMs(this.#startedAtMs, closedAtMs) - monotonicMs();
      if (leftMs > 0) this.#timer = setTimeout(check, leftMs).unref();
      else {
        releasePermits(charges);
        this.settle(this.#exchange.status);
      }
    };
    if (!this.#hasEnded) check();
  }

  /** True if something is then still on its way to a store. */
  private settle(status: number | undefined): boolean {
    const exchange = this.#exchange;
    const asks = status !== undefined && !this.#hasSettled;
    this.#hasSettled ||= asks;
    let isPending = false;
    for (const charge of exchange.charges) {
      const { remote, holdsPermits } = charge.account.store;
      if (remote && holdsPermits) isPending = true;
      if (!asks || !isEstimate(charge)) continue;
      const { request, response } = exchange;
      // Koa's and Hono's responses lack the name that the others have.
      if (Object(response).statusCode === undefined) Reflect.set(Object(response), 'statusCode', status);
      if (settleEstimate(charge, request, response, status) instanceof Promise) isPending = true;
    }
    return isPending;
  }
}
