// From the options of `withRedis` to checked settings.
import { ALGORITHMS, holdsPermits } from '../model/algorithms.js';
import { DAY_MS, invalidOption, parseChoice, parseCount, parseDuration, parseOptions } from '../model/input.js';
import type { Spec } from '../model/spec.js';
import { channelOf } from '../stores/redis/server/channel.js';
import type { RedisSettings } from '../stores/redis/store.js';

const MAX_TIMEOUT_MS = 3_600_000;
/** A lease's tokens are a 32-bit count. */
const MAX_LEASE = 2e9;
const MAX_INSTANCES = 1e6;
const MIN_PERMIT_TTL_MS = 100;

const COMMON_OPTIONS = ['client', 'prefix', 'timeout', 'onFailure', 'instances'] as const;

function parseLease({ kind }: Spec, lease: unknown): number | undefined {
  if (lease === undefined) return undefined;
  if (ALGORITHMS[kind].isLeasable) return parseCount('lease', lease, 1, MAX_LEASE);
  throw invalidOption('lease', lease, `none on a ${kind}: only a tokenBucket or a fixedWindow is leased`);
}

function parsePermitTtlMs(spec: Spec, permitTtl: unknown): number | undefined {
  if (holdsPermits(spec)) return parseDuration('permitTtl', permitTtl ?? '30s', MIN_PERMIT_TTL_MS, DAY_MS);
  if (permitTtl === undefined) return undefined;
  throw invalidOption('permitTtl', permitTtl, `none on a ${spec.kind}: only a concurrency limiter has permits`);
}

export function parseRedisOptions(spec: Spec, given: unknown): RedisSettings {
  if (!spec.isNamed) throw invalidOption('name', undefined, 'a limiter with a name, by which machines find its count');
  if (spec.adaptive) throw invalidOption('adaptive', spec.adaptive, 'none on Redis, where no limit moves by itself');
  const options = parseOptions('withRedis', given, [...COMMON_OPTIONS, 'lease', 'permitTtl']);
  const { prefix = 'weirgate', timeout = '1s', instances = 1 } = options;
  const { onFailure = options.instances === undefined ? 'deny' : 'local' } = options;
  if (typeof prefix !== 'string' || prefix === '') throw invalidOption('prefix', prefix, 'a string that is not empty');
  return {
    prefix,
    timeoutMs: parseDuration('timeout', timeout, 1, MAX_TIMEOUT_MS),
    onFailure: parseChoice('onFailure', onFailure, ['deny', 'local', 'allow']),
    instances: parseCount('instances', instances, 1, MAX_INSTANCES),
    leaseSize: parseLease(spec, options.lease),
    permitTtlMs: parsePermitTtlMs(spec, options.permitTtl),
    channel: channelOf(options.client),
  };
}
