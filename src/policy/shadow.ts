// A limit in shadow: it counts as it would in earnest, and lets everyone pass. A call that it would have refused is charged
// nothing, and its answer keeps the cause.
import { andThen, type Eventually } from '../model/eventually.js';
import type { Spec, View } from '../model/spec.js';
import { type Answer, type Gauge, type LocalAccount, rankOf, type Store } from '../model/store.js';
import type { Key } from '../model/types.js';

const PASSES: Answer = {
  ...{ allowed: true, capacity: 0, remaining: 0, retryAfterMs: 0, resetAfterMs: 0 },
  ...{ cause: undefined, retryAtMs: 0, receipt: undefined, fallback: undefined },
};

function passing(answer: Answer): Answer {
  return answer.allowed ? answer : { ...answer, allowed: true, retryAfterMs: 0, retryAtMs: 0 };
}

export class ShadowStore implements Store {
  readonly isShadow = true;
  readonly isClosed = false;
  readonly spec: Spec;
  readonly id: string;
  readonly rank: number;
  readonly clock: Store['clock'];
  readonly remote: Store['remote'];
  readonly holdsPermits: boolean;
  readonly #real: Store;

  constructor(real: Store) {
    this.#real = real;
    // Nobody waits in shadow, so nobody is paced.
    this.spec = real.spec.kind === 'leakyBucket' ? { ...real.spec, kind: 'tokenBucket' } : real.spec;
    this.id = `shadow:${real.id}`;
    this.rank = rankOf(this.id);
    this.clock = real.clock;
    this.remote = real.remote;
    this.holdsPermits = real.holdsPermits;
  }

  /** Receipts name the real account, and nothing is ever booked, so these are all the verbs that are asked for. */
  account(given: unknown, view: View | undefined): LocalAccount {
    const real = this.#real.account(given, view);
    const { key, high, low } = real;
    const take = (cost: number, _locksOut: boolean, isFinal?: boolean): Eventually<Answer> =>
      real.store.isClosed ? PASSES : andThen(real.take(cost, true, isFinal), passing);
    const verbs = { take, peek: () => PASSES, fits: () => true, watch: () => () => {}, openTurn: () => undefined };
    return { store: this, view, key, high, low, ...verbs } as unknown as LocalAccount;
  }

  limit(): number {
    return Infinity;
  }

  capacity(): number {
    return Infinity;
  }

  count({ cause, fallback }: Pick<Answer, 'cause' | 'fallback'>, key: Key | undefined): void {
    if (!this.#real.isClosed) this.#real.count({ allowed: cause === undefined, cause, fallback }, key);
  }

  addTo(gauge: Gauge, change: number): void {
    if (!this.#real.isClosed) this.#real.addTo(gauge, change);
  }
}
