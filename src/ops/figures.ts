// What is measured, and under which names. Both libraries are served from this one list.
import { targetOf } from '../limiters/registry.js';
import { invalidArgument } from '../model/input.js';
import type { RemoteStats } from '../model/remote-types.js';
import type { Store } from '../model/store.js';
import type { Stats } from '../model/types.js';
import type { MemoryStore } from '../stores/memory/store.js';
import type { RedisStore } from '../stores/redis/store.js';

/** Whom a figure covers. All processes of a machine report the same `host` figure. */
type Scope = 'host' | 'process';

/** Undefined for a limiter that is not saved. */
type Saving = { savedAtSeconds: number | undefined; saveFailures: number | undefined };

export interface Reading {
  readonly limiter: string;
  readonly stats: Partial<Stats & RemoteStats>;
  readonly statsScope: Scope;
  readonly gauges: { permits: number | undefined; waiters: number; limit: number } & Saving;
  readonly gaugesScope: Scope;
}

export interface Metric {
  readonly prometheus: string;
  readonly openTelemetry: string;
  /** A `sum` goes up and down, and can be added to others. A `gauge` cannot. */
  readonly kind: 'counter' | 'sum' | 'gauge';
  readonly unit: string;
  readonly help: string;
  /** With several, each is a value of the label `result`. */
  readonly fields: readonly (keyof Reading['stats'] | keyof Reading['gauges'])[];
}

export const METRICS: readonly Metric[] = [
  {
    prometheus: 'weirgate_decisions_total',
    openTelemetry: 'weirgate.decisions',
    kind: 'counter',
    unit: '{decision}',
    help: 'Calls that were allowed or denied.',
    fields: ['allowed', 'denied'],
  },
  {
    prometheus: 'weirgate_degraded_decisions_total',
    openTelemetry: 'weirgate.degraded_decisions',
    kind: 'counter',
    unit: '{decision}',
    help: 'Decisions made without Redis.',
    fields: ['degraded'],
  },
  {
    prometheus: 'weirgate_full_table_denials_total',
    openTelemetry: 'weirgate.full_table_denials',
    kind: 'counter',
    unit: '{decision}',
    help: 'Denials for want of room in the table.',
    fields: ['full'],
  },
  {
    prometheus: 'weirgate_evictions_total',
    openTelemetry: 'weirgate.evictions',
    kind: 'counter',
    unit: '{key}',
    help: 'Keys whose use was forgotten to make room.',
    fields: ['evicted'],
  },
  {
    prometheus: 'weirgate_keys',
    openTelemetry: 'weirgate.key.usage',
    kind: 'sum',
    unit: '{key}',
    help: 'Keys that are not at rest, estimated from a sample.',
    fields: ['keys'],
  },
  {
    prometheus: 'weirgate_max_keys',
    openTelemetry: 'weirgate.key.limit',
    kind: 'sum',
    unit: '{key}',
    help: 'Room for keys.',
    fields: ['maxKeys'],
  },
  {
    prometheus: 'weirgate_permits_in_flight',
    openTelemetry: 'weirgate.permit.usage',
    kind: 'sum',
    unit: '{permit}',
    help: 'The cost of the permits that are held, over all keys.',
    fields: ['permits'],
  },
  {
    prometheus: 'weirgate_waiters',
    openTelemetry: 'weirgate.waiter.count',
    kind: 'sum',
    unit: '{call}',
    help: 'Calls that are waiting to pass.',
    fields: ['waiters'],
  },
  {
    prometheus: 'weirgate_limit',
    openTelemetry: 'weirgate.limit',
    kind: 'gauge',
    unit: '{cost}',
    help: 'The limit in force for each key.',
    fields: ['limit'],
  },
  {
    prometheus: 'weirgate_redis_available',
    openTelemetry: 'weirgate.redis.available',
    kind: 'gauge',
    unit: '{status}',
    help: '0 from a failure of Redis until it next answers, else 1.',
    fields: ['available'],
  },
  {
    prometheus: 'weirgate_last_saved_timestamp_seconds',
    openTelemetry: 'weirgate.last_saved',
    kind: 'gauge',
    unit: 's',
    help: 'The Unix time of the counts that are on disk.',
    fields: ['savedAtSeconds'],
  },
  {
    prometheus: 'weirgate_save_failures_total',
    openTelemetry: 'weirgate.save_failures',
    kind: 'counter',
    unit: '{save}',
    help: 'Times that the counts could not be saved to disk.',
    fields: ['saveFailures'],
  },
];

export function read(store: Store): Reading {
  const remote = store.remote && (store as RedisStore);
  const local = remote?.local ?? (store as MemoryStore);
  const scope = local.handle.hostFile === undefined ? 'process' : 'host';
  const stats = remote?.stats() ?? local.stats(true);
  const permits = local.holdsPermits ? local.gauge('permits') : undefined;
  const { savedAtMs, failures, folder, lastsMs } = local.saving;
  const savedAtSeconds = savedAtMs && savedAtMs / 1000;
  const saveFailures = folder !== undefined && lastsMs > 0 ? failures : undefined;
  return {
    limiter: store.spec.name,
    stats,
    statsScope: remote ? 'process' : scope,
    gauges: { permits, waiters: local.gauge('waiters'), limit: stats.limit, savedAtSeconds, saveFailures },
    gaugesScope: scope,
  };
}

export interface Sample {
  labels: { limiter: string; scope: Scope; result?: string };
  value: number;
}

/** A limiter that has no such figure gives no sample. */
export function samplesOf({ fields }: Metric, readings: readonly Reading[]): Sample[] {
  return readings.flatMap(({ limiter, stats, statsScope, gauges, gaugesScope }) =>
    fields.flatMap((field) => {
      const isGauge = field in gauges;
      const value = isGauge ? gauges[field as keyof typeof gauges] : stats[field as keyof typeof stats];
      const labels = {
        limiter,
        scope: isGauge ? gaugesScope : statsScope,
        ...(fields.length > 1 && { result: field }),
      };
      return value === undefined ? [] : [{ labels, value: Number(value) }];
    }),
  );
}

/** The limiters that one registry or meter reports. Several calls can add to it, and each can be undone. */
export class Reported {
  readonly #calls = new Set<readonly Store[]>();

  get isEmpty(): boolean {
    return this.#calls.size === 0;
  }

  #byName(stores: readonly Store[]): Store[] {
    const byName = new Map<string, Store>();
    for (const store of stores) {
      const { name } = store.spec;
      if ((byName.get(name)?.id ?? store.id) !== store.id) {
        throw invalidArgument('name of a limiter', name, 'one that no other has, since it labels the metrics');
      }
      byName.set(name, store);
    }
    return [...byName.values()];
  }

  /** Returns a way to take them out again. */
  add(limiters: unknown): () => void {
    const isList = typeof limiters === 'object' && limiters !== null && Symbol.iterator in limiters;
    const stores = (isList ? [...(limiters as Iterable<unknown>)] : [limiters]).map((limiter) => {
      const target = targetOf(limiter);
      if (target !== undefined && target.view === undefined) return target.store;
      throw invalidArgument('limiter', limiter, 'a limiter that is no view, or an array of them');
    });
    this.#byName([...this.#calls, stores].flat());
    this.#calls.add(stores);
    return () => void this.#calls.delete(stores);
  }

  read(): Reading[] {
    return this.#byName([...this.#calls].flat()).map(read);
  }
}
