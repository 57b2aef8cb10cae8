// Counts in shared memory: one thread's side of one limiter.
import { COUNTED, DESCRIBED, DRY, LOCKS_OUT, TABLE_FULL, TAKE } from '../../../assembly/codes.js';
import { holdsPermits } from '../../model/algorithms.js';
import type { Clock } from '../../model/clock.js';
import { LimiterError } from '../../model/errors.js';
import { type EngineChoice, type Limits, type Spec, titleOf, type View } from '../../model/spec.js';
import { type Answer, rankOf } from '../../model/store.js';
import type { Decision, Key, Stats } from '../../model/types.js';
import { type AccountStore, MemoryAccount } from './account.js';
import { AdaptiveAccount, AdaptiveLimit } from './adaptive/account.js';
import { Engine } from './engine/engine.js';
import { GAUGES, readGauge } from './engine/gauges.js';
import { packsKeys } from './engine/geometry.js';
import type { Reserve } from './engine/growth.js';
import { resolveEngine } from './engine/kernel.js';
import { restartEngine } from './engine/restart.js';
import type { HandleData } from './handle.js';
import { SavingArea } from './saving/area.js';
import { type Doorbell, Watchers } from './threads/watchers.js';
import { Tracker } from './tracking/tracker.js';
import { Uses } from './uses.js';
import { warnOfEviction, warnOfFullTable } from './warnings.js';

/** What a store needs where other processes share its memory. */
export interface Processes extends Doorbell {
  readonly ownerId: number;
  readonly reserve: Reserve;
  /** True if it freed any. It looks only if it has not just looked. */
  freeSeatsOfEnded(): boolean;
}

function notSharedInCluster(spec: Spec): LimiterError {
  const message =
    `${titleOf(spec)} would count in each cluster worker apart, which multiplies its limit. To share it, use ` +
    "host('my-app') from 'weirgate/host'. If a limit for each process is meant, give it { perProcess: true }.";
  return new LimiterError('ERR_NOT_SHARED', message);
}

export class MemoryStore implements AccountStore {
  readonly handle: HandleData;
  readonly spec: Spec;
  readonly id: string;
  readonly rank: number;
  readonly clock: Clock;
  readonly remote = undefined;
  readonly holdsPermits: boolean;
  readonly packsKeys: boolean;
  readonly engineName: 'wasm' | 'js';
  readonly engine: Engine;
  readonly watchers: Watchers;
  readonly tracker: Tracker | undefined;
  readonly saving: SavingArea;
  readonly uses: Uses;
  isClosed = false;
  /** This thread has given up its seat in a host's file, and must not touch it again. */
  isGone = false;
  /** Its calls bring their own windows, so its own says nothing of how long its keys last. */
  bringsOwnWindows = false;
  /** Each worker of a cluster has its own, and nobody meant that. One that only backs up Redis is right to. */
  multipliesByWorker: boolean;
  readonly #processes: Processes | undefined;
  readonly #adaptive: AdaptiveLimit | undefined;

  constructor(handle: HandleData, clock: Clock, choice: EngineChoice, processes?: Processes) {
    this.handle = handle;
    this.spec = handle.spec;
    this.id = handle.id;
    this.rank = rankOf(handle.id);
    this.clock = clock;
    this.holdsPermits = holdsPermits(handle.spec);
    this.packsKeys = packsKeys(handle.spec.kind) || handle.spec.kind === 'slidingWindow';
    this.engineName = resolveEngine(choice, handle.memory);
    this.engine = new Engine(handle.spec, handle.memory, clock, this.engineName, {
      ownerId: processes?.ownerId,
      reserve: processes?.reserve,
      onFull: () => warnOfFullTable(handle),
      onEviction: () => warnOfEviction(handle),
    });
    this.multipliesByWorker = handle.multipliesByWorker === true;
    this.tracker = handle.spec.track && new Tracker(this.engine, !this.holdsPermits);
    this.saving = new SavingArea(this.engine.views);
    this.uses = new Uses(this.engine.views);
    this.#processes = processes;
    this.watchers = new Watchers(this.engine.views.ints, processes);
    this.#adaptive = handle.spec.adaptive && new AdaptiveLimit(this, handle.spec.adaptive.min);
  }

  account(key: unknown, view: View | undefined): MemoryAccount {
    this.checkShared();
    const adaptive = this.#adaptive;
    return adaptive ? new AdaptiveAccount(this, key, view, adaptive) : new MemoryAccount(this, key, view);
  }

  freePermitsOfEnded(): boolean {
    if (!this.holdsPermits || !this.#processes?.freeSeatsOfEnded()) return false;
    this.watchers.allChanged();
    return true;
  }

  /** Throws if a decision here would admit the limit once for each worker of a cluster. */
  checkShared(): void {
    if (this.multipliesByWorker) throw notSharedInCluster(this.spec);
    this.checkSeated();
  }

  checkSeated(): void {
    if (this.isGone) throw new LimiterError('ERR_CLOSED', `${titleOf(this.spec)} is no longer part of a policy.`);
  }

  #decide(verb: number, key: unknown, cost: number, view: View | undefined): Decision {
    this.checkShared();
    const { engine } = this;
    const outcome = engine.runOn(verb, key, cost, view);
    const decision = engine.lastDecision(outcome);
    return (outcome & TABLE_FULL) === 0 ? decision : { ...decision, full: true };
  }

  // These four need no receipt, and so go straight to the kernel.

  tryAcquire(key: unknown, cost: number, view: View | undefined): boolean {
    this.checkShared();
    const allowed = this.engine.tryAcquire(key, cost, view);
    if (this.tracker !== undefined && !allowed) this.tracker.noteDenial(key as Key);
    return allowed;
  }

  tryAcquireMany(keys: readonly Key[] | Uint32Array, verdicts: Uint8Array, view: View | undefined): void {
    this.checkShared();
    this.engine.tryAcquireMany(keys, verdicts, view);
    this.tracker?.noteBatch(keys, verdicts);
  }

  consume(key: unknown, cost: number, view: View | undefined): Decision {
    const decision = this.#decide(TAKE | DESCRIBED | LOCKS_OUT | COUNTED, key, cost, view);
    if (this.tracker !== undefined && !decision.allowed) this.tracker.noteDenial(key as Key);
    return decision;
  }

  peek(key: unknown, cost: number, view: View | undefined): Decision {
    return this.#decide(TAKE | DESCRIBED | DRY, key, cost, view);
  }

  limits(): Limits {
    return this.engine.limits();
  }

  limit(view: View | undefined): number {
    return this.#adaptive?.inForce(view) ?? view?.limit ?? this.engine.limit();
  }

  capacity(view: View | undefined): number {
    return this.engine.capacity(view);
  }

  count({ allowed, cause }: Pick<Answer, 'allowed' | 'cause'>, key: Key | undefined): void {
    this.engine.count(allowed, cause === 'full');
    if (!allowed) this.tracker?.countDenial(key);
  }

  addTo(gauge: keyof typeof GAUGES, change: number): void {
    this.engine.floats[GAUGES[gauge] >> 3] += change;
  }

  /** Over the threads that have the limiter now. */
  gauge(gauge: keyof typeof GAUGES): number {
    return readGauge(this.engine.views, GAUGES[gauge]);
  }

  stats(estimate = false): Stats {
    this.checkSeated();
    return { ...this.engine.stats({ estimate }), limit: this.limit(undefined) };
  }

  update(limits: Partial<Limits>): void {
    this.checkSeated();
    this.engine.update(limits);
    this.watchers.allChanged();
  }

  clear(): void {
    this.checkSeated();
    this.tracker?.clear();
    this.engine.clear();
    this.#adaptive?.clear();
    this.watchers.allChanged();
  }

  /** For tests. It leaves a host's file alone. */
  restart(): void {
    const { firstLimits } = this.handle;
    if (firstLimits === undefined) return;
    // A waiter that is left over would use up what the next test expects to find.
    this.close();
    this.isClosed = false;
    this.tracker?.clear();
    restartEngine(this.engine, this.spec, firstLimits);
    this.watchers.allChanged();
  }

  close(): void {
    this.isClosed = true;
    this.watchers.callAll();
  }
}
