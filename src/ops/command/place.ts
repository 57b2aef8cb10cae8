// Where a command finds the counts: in a host's files, or on Redis by a policy's file.
import { createLimiter } from '../../limiters/create.js';
import { HostApp } from '../../limiters/host-app.js';
import { memoryStoreOf, targetOf } from '../../limiters/registry.js';
import type { Eventually } from '../../model/eventually.js';
import type { RateLimiter } from '../../model/types.js';
import { type Definition, type Limit, parseDefinition } from '../../policy/definition.js';
import { hintAmong, readPolicyText, Tokens } from '../../policy/source.js';
import type { Opened } from '../../policy/version.js';
import { withRedis } from '../../redis.js';
import type { MemoryStore } from '../../stores/memory/store.js';
import type { RedisStore } from '../../stores/redis/store.js';
import { type Options, usageError } from './arguments.js';
import { EXIT, Failure } from './failure.js';
import { backsRedis, describeApps, onlyAppWith, withStore } from './finding.js';
import { connect, type RedisClient } from './redis-client.js';
import { quoted } from './text.js';

export type AnyStore = MemoryStore | RedisStore;

export function readPolicy(path: string): Definition {
  return parseDefinition(new Tokens(path, readPolicyText(path)));
}

/** A limiter of this process alone, which touches no app's counts. */
export function modelOf({ spec, options }: Limit, own: object = { maxKeys: 1 }): Opened {
  const limiter = createLimiter(spec.kind, { ...options, track: false, ...own });
  return { limiter, local: memoryStoreOf(limiter) as MemoryStore };
}

export class HostPlace {
  readonly app: HostApp;
  readonly policy: Definition | undefined;

  constructor({ host, directory }: Options, policy: Definition | undefined) {
    const found =
      !host &&
      policy &&
      onlyAppWith(
        policy.limits.map(({ name }) => name),
        directory,
      );
    this.app = found || new HostApp(host || 'unnamed', { directory });
    this.policy = policy;
    const or = policy === undefined ? '' : ', or its Redis with --redis';
    if (!host && !found) throw usageError(`Name the app with --host${or}. ${describeApps(this.app)}`);
  }

  /** What is done to the local limiter of `withRedis` would look right, and change nothing in Redis. */
  withCounts<T extends object>(name: string, work: (store: MemoryStore) => T): T {
    return withStore(this.app, name, (store) => {
      if (!backsRedis(store)) return work(store);
      const advice =
        'Give --policy FILE --redis URL, or call the remote limiter from a script, as docs/operations.md shows.';
      throw new Failure(EXIT.failed, `${quoted(name)} keeps its counts in Redis. ${advice}`);
    });
  }
}

export class RedisPlace {
  readonly policy: Definition;
  readonly redis: RedisClient;
  readonly #prefix: string | undefined;

  constructor(policy: Definition, redis: RedisClient, prefix: string | undefined) {
    this.policy = policy;
    this.redis = redis;
    this.#prefix = prefix;
  }

  withCounts<T extends object>(name: string, work: (store: RedisStore) => Eventually<T>): Eventually<T> {
    const { limits } = this.policy;
    const limit = limits.find((each) => each.name === name);
    const names = limits.map((each) => each.name);
    if (limit === undefined)
      throw new Failure(EXIT.notFound, `The policy has no limit ${quoted(name)}. ${hintAmong(name, names)}`);
    if (limit.spec.adaptive) throw new Failure(EXIT.failed, `${quoted(name)} is adaptive, and so each machine's own.`);
    const options = { client: this.redis.client as never, prefix: this.#prefix, timeout: '5s' };
    return work(targetOf(withRedis(modelOf(limit).limiter as RateLimiter, options))?.store as RedisStore);
  }
}

export type Place = HostPlace | RedisPlace;

export function withCounts<T extends object>(
  place: Place,
  name: string,
  work: (store: AnyStore) => Eventually<T>,
): Eventually<T> {
  return (place as RedisPlace).withCounts(name, work);
}

export async function placeOf(options: Options): Promise<Place> {
  const policy = options.policy === undefined ? undefined : readPolicy(options.policy);
  const url = options.redis ?? ((policy && options.host === undefined && process.env.REDIS_URL) || undefined);
  if (url === undefined) return new HostPlace(options, policy);
  if (policy === undefined) throw usageError('--redis needs --policy, whose file says what the keys in Redis mean.');
  return new RedisPlace(policy, await connect(url), options.prefix);
}

export function hostPlaceOf(place: Place, command: string): HostPlace {
  if (place instanceof HostPlace) return place;
  throw usageError(`${command} is for --host. On Redis, limits change in the policy's file.`);
}
