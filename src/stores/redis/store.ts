// Counts in Redis. A local limiter supplies the rule, decides during an outage, and carries wake-ups between threads.

import { openClock } from '../../clock/clock.js';
import { sampleOriginMs } from '../../clock/precise.js';
import { nextTurn } from '../../clock/timers.js';
import type { LimiterError } from '../../model/errors.js';
import type { RemoteStats } from '../../model/remote-types.js';
import type { Spec, View } from '../../model/spec.js';
import { type Answer, type Gauge, rankOf } from '../../model/store.js';
import type { Decision, Key } from '../../model/types.js';
import type { MemoryStore } from '../memory/store.js';
import { type AccountStore, decisionOf, RedisAccount, subjectOf } from './account.js';
import { Counters } from './counters.js';
import { Floods } from './floods.js';
import { Leases } from './leases/leases.js';
import { Arrears } from './outages/arrears.js';
import { Fallback, type FallbackSettings } from './outages/fallback.js';
import { Refusals } from './outages/refusals.js';
import { Permits } from './permits.js';
import { VERBS } from './script/script.js';
import { Sender, type SenderSettings } from './sender.js';

/** The longest chain of calls that each start the next: a draw, a waiter's own charge, its refund, and the lease's. */
const CLOSING_ROUNDS = 4;

export interface RedisSettings extends SenderSettings, FallbackSettings {
  leaseSize: number | undefined;
}

let made = 0;

export class RedisStore implements AccountStore {
  readonly spec: Spec;
  readonly id = `redis:${made++}`;
  readonly rank = rankOf(this.id);
  readonly clock = openClock({ kind: 'precise', originMs: sampleOriginMs() });
  readonly remote: { timeoutMs: number; unavailable(): LimiterError };
  readonly holdsPermits: boolean;
  readonly local: MemoryStore;
  readonly sender: Sender;
  readonly fallback: Fallback;
  readonly arrears: Arrears;
  readonly leases: Leases | undefined;
  readonly permits: Permits | undefined;
  isClosed = false;
  readonly #counters: Counters;

  constructor(local: MemoryStore, settings: RedisSettings) {
    const { channel, leaseSize, permitTtlMs } = settings;
    const sender = new Sender(local.spec, settings);
    // Threads share memory only if they wrap one limiter and reach the same keys.
    const sharedId = `${local.id} ${channel.connection.destination} ${sender.stem}`;
    if (permitTtlMs === undefined) sender.refusals = new Refusals(sharedId);
    // A lease has its own way with a flood.
    if (sender.refusals && leaseSize === undefined) sender.floods = new Floods(sender.refusals);
    this.spec = local.spec;
    this.local = local;
    this.holdsPermits = local.holdsPermits;
    local.multipliesByWorker = false;
    local.addTo('redisUsers', 1);
    local.uses.note('redis');
    sender.tracker = local.tracker;
    this.sender = this.remote = sender;
    this.fallback = new Fallback(local, this.clock, settings, sender.refusals);
    this.arrears = new Arrears(sender, this.clock, settings.instances);
    this.leases = leaseSize === undefined ? undefined : new Leases(sender, this.arrears, sharedId, leaseSize);
    this.permits = permitTtlMs === undefined ? undefined : new Permits(sender, permitTtlMs);
    this.#counters = new Counters(sharedId);
  }

  account(key: unknown, view: View | undefined): RedisAccount {
    return new RedisAccount(this, key as Key | undefined, this.local.account(key, view));
  }

  /** A `consume` that a lease can answer needs no receipt, and so no account. Undefined if Redis has to be asked. */
  consumeFromLease(key: Key | undefined, view: View | undefined, cost: number): Decision | undefined {
    if (this.leases === undefined) return undefined;
    const subject = subjectOf(this, key, this.local.engine.identify(key), view);
    const reply = this.leases.replyAtOnce(subject, VERBS.TAKE, cost);
    if (reply === undefined) return undefined;
    this.#countWithoutLocal(reply.allowed, false, key);
    return decisionOf(reply, subject.capacity);
  }

  limit(view: View | undefined): number {
    return this.local.limit(view);
  }

  capacity(view: View | undefined): number {
    return this.local.capacity(view);
  }

  count(answer: Pick<Answer, 'allowed' | 'cause' | 'fallback'>, key: Key | undefined): void {
    if (answer.fallback !== 'local') this.#countWithoutLocal(answer.allowed, answer.fallback !== undefined, key);
    else {
      this.#counters.count(answer.allowed, true);
      this.local.count(answer, key);
    }
  }

  #countWithoutLocal(allowed: boolean, isDegraded: boolean, key: Key | undefined): void {
    this.#counters.count(allowed, isDegraded);
    if (!allowed) this.local.tracker?.countDenial(key);
  }

  addTo(gauge: Gauge, change: number): void {
    this.local.addTo(gauge, change);
  }

  stats(): RemoteStats {
    const { pending, channel } = this.sender;
    return { ...this.#counters.totals(), pending, available: channel.isAvailable, limit: this.limit(undefined) };
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.local.watchers.callAll();
    // An answer that is on its way can still bring a lease or a permit, or a charge for a waiter that has gone.
    for (let round = 0; round < CLOSING_ROUNDS; round++) {
      this.leases?.close();
      this.permits?.releaseAll();
      await this.sender.drain();
      await nextTurn();
    }
    await this.arrears.close();
  }
}
