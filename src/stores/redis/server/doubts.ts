// Commands that were given up, and that Redis may have run. A guarded one has left its reply there, so it is sent again,
// past its deadline, until Redis says either that reply or that it never ran.
import { monotonicMs } from '../../../clock/precise.js';
import { setTimeout } from '../../../clock/timers.js';
import { LATE, SOURCE } from '../script/script.js';
import type { Connection } from './clients.js';

/** Those that can have run are the first of an outage, so later ones give way. */
const MOST_DOUBTS = 1024;
const ASK_EVERY_MS = 250;
/** A client can lose a command without ever settling it. */
export const LOST_AFTER_MS = 5000;

/** The script's reply, if it ran. */
export type Hindsight = readonly unknown[] | 'notRun' | 'unknown';

export interface Doubt {
  readonly keys: string[];
  /** Void, so that it does nothing if it has not run. */
  readonly packed: Buffer;
  /** Monotonic. Until the first it could still run, and after the second its guard has expired. */
  readonly fromMs: number;
  readonly untilMs: number;
  learn(hindsight: Hindsight): void;
}

export class Doubts {
  readonly #connection: Connection;
  readonly #doubts = new Set<Doubt>();
  #timer: NodeJS.Timeout | undefined;
  #askedAtMs: number | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  add(doubt: Doubt): void {
    if (this.#doubts.size >= MOST_DOUBTS) doubt.learn('notRun');
    else this.#doubts.add(doubt);
    this.#timer ??= setTimeout(this.#tick, ASK_EVERY_MS).unref();
  }

  /** Takes a reply to the command, whoever sent it this time. */
  hear(doubt: Doubt, items: readonly unknown[]): void {
    const nowMs = monotonicMs();
    if (Number(items[1]) !== LATE) this.#end(doubt, items);
    else if (nowMs > doubt.fromMs) this.#end(doubt, nowMs < doubt.untilMs ? 'notRun' : 'unknown');
  }

  #end(doubt: Doubt, hindsight: Hindsight): void {
    if (this.#doubts.delete(doubt)) doubt.learn(hindsight);
  }

  readonly #tick = (): void => {
    if (monotonicMs() - (this.#askedAtMs ?? -Infinity) > LOST_AFTER_MS) void this.#askInTurn();
    this.#timer = this.#doubts.size > 0 ? setTimeout(this.#tick, ASK_EVERY_MS).unref() : undefined;
  };

  /** One at a time, so that an outage piles up no commands in the client. */
  async #askInTurn(): Promise<void> {
    for (const doubt of [...this.#doubts]) {
      const nowMs = monotonicMs();
      if (nowMs >= doubt.untilMs) this.#end(doubt, 'unknown');
      if (nowMs <= doubt.fromMs || !this.#doubts.has(doubt)) continue;
      this.#askedAtMs = nowMs;
      try {
        this.hear(doubt, (await this.#connection.eval(SOURCE, doubt.keys, doubt.packed)) as unknown[]);
      } catch {
        // To the back, in case it is only this one that Redis refuses.
        if (this.#doubts.delete(doubt)) this.#doubts.add(doubt);
        return;
      } finally {
        this.#askedAtMs = undefined;
      }
    }
  }
}
