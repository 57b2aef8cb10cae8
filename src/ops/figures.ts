// What is measured, and under which names. Both libraries are served from this one list.
import { basename } from 'node:path';
import { targetOf } from '../limiters/registry.js';
import { invalidArgument } from '../model/input.js';
import type { RemoteStats } from '../model/remote-types.js';
import type { Store } from '../model/store.js';
import type { Stats } from '../model/types.js';
import { type PolicyCore, policyOf } from '../rules/policy.js';
import type { MemoryStore } from '../stores/memory/store.js';
import type { RedisStore } from '../stores/redis/store.js';

/** Whom a figure covers. All processes of a machine report the same `host` figure. */
type Scope = 'host' | 'process';

type Gauge = 'permits' | 'waiters' | 'limit' | 'savedAtSeconds' | 'saveFailures' | 'isCurrent' | 'failedReloads';

export interface Reading {
  /** What it is of. */
  readonly label: { limiter: string } | { policy: string };
  readonly stats: Partial<Stats & RemoteStats>;
  readonly statsScope: Scope;
  readonly gauges: Partial<Record<Gauge, number | boolean | undefined>>;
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
  {
    prometheus: 'weirgate_policy_current',
    openTelemetry: 'weirgate.policy.current',
    kind: 'gauge',
    unit: '{status}',
    help: '0 while an earlier policy stays in force because its file cannot, else 1.',
    fields: ['isCurrent'],
  },
  {
    prometheus: 'weirgate_policy_reload_failures_total',
    openTelemetry: 'weirgate.policy.reload_failures',
    kind: 'counter',
    unit: '{reload}',
    help: 'Changes of the file that could not be put in force.',
    fields: ['failedReloads'],
  },
];

function readPolicy({ path, isCurrent, failedReloads }: PolicyCore): Reading {
  const gauges = { isCurrent, failedReloads };
  return { label: { policy: basename(path) }, stats: {}, statsScope: 'process', gauges, gaugesScope: 'process' };
}

function read(store: Store): Reading {
  const remote = store.remote && (store as RedisStore);
  const local = remote?.local ?? (store as MemoryStore);
  const scope = local.handle.hostFile === undefined ? 'process' : 'host';
  const stats = remote?.stats() ?? local.stats(true);
  const permits = local.holdsPermits ? local.gauge('permits') : undefined;
  const { savedAtMs, failures, folder, lastsMs } = local.saving;
  const savedAtSeconds = savedAtMs && savedAtMs / 1000;
  const saveFailures = folder !== undefined && lastsMs > 0 ? failures : undefined;
  return {
    label: { limiter: store.spec.name },
    stats,
    statsScope: remote ? 'process' : scope,
    gauges: { permits, waiters: local.gauge('waiters'), limit: stats.limit, savedAtSeconds, saveFailures },
    gaugesScope: scope,
  };
}

export interface Sample {
  labels: { limiter?: string; policy?: string; scope: Scope; result?: string };
  value: number;
}

/** A limiter that has no such figure gives no sample. */
export function samplesOf({ fields }: Metric, readings: readonly Reading[]): Sample[] {
  return readings.flatMap(({ label, stats, statsScope, gauges, gaugesScope }) =>
    fields.flatMap((field) => {
      const isGauge = field in gauges;
      const value = isGauge ? gauges[field as keyof typeof gauges] : stats[field as keyof typeof stats];
      const labels = {
        ...label,
        scope: isGauge ? gaugesScope : statsScope,
        ...(fields.length > 1 && { result: field }),
      };
      return value === undefined ? [] : [{ labels, value: Number(value) }];
    }),
  );
}

/** A policy's limiters come and go. */
type Source = Store | PolicyCore;

function storesOf(sources: readonly Source[]): Store[] {
  return sources.flatMap((source) => ('stores' in source ? source.stores : source));
}

function parseSource(given: unknown): Source {
  const target = targetOf(given);
  const source = policyOf(given) ?? (target?.view === undefined ? target?.store : undefined);
  if (source !== undefined) return source;
  throw invalidArgument('limiter', given, 'a limiter that is no view, a policy, or an array of them');
}

/** The limiters that one registry or meter reports. Several calls can add to it, and each can be undone. */
export class Reported {
  readonly #calls = new Set<readonly Source[]>();

  get isEmpty(): boolean {
    return this.#calls.size === 0;
  }

  /** Returns a way to take them out again. */
  add(limiters: unknown): () => void {
    const isList = typeof limiters === 'object' && limiters !== null && Symbol.iterator in limiters;
    const sources = (isList ? [...(limiters as Iterable<unknown>)] : [limiters]).map(parseSource);
    const ids = new Map<string, string>();
    for (const { spec, id } of storesOf([...this.#calls, sources].flat())) {
      if ((ids.get(spec.name) ?? id) !== id)
        throw invalidArgument('name of a limiter', spec.name, 'one that no other has, since it labels the metrics');
      ids.set(spec.name, id);
    }
    this.#calls.add(sources);
    return () => void this.#calls.delete(sources);
  }

  read(): Reading[] {
    const sources = [...this.#calls].flat();
    const stores = new Map(storesOf(sources).map((store) => [store.spec.name, store]));
    const policies = new Map(
      sources.flatMap((each) => ('stores' in each ? [[basename(each.path), each] as const] : [])),
    );
    return [...[...stores.values()].map(read), ...[...policies.values()].map(readPolicy)];
  }
}
