import type { host } from './host.js';
import { MAY_LACK_NAMES } from './limiters/claims.js';
import { TARGET } from './limiters/registry.js';
import { ALGORITHMS } from './model/algorithms.js';
import { LimiterError } from './model/errors.js';
import type {
  AnyClaim,
  RedisConcurrencyOptions,
  RedisRateOptions,
  RemoteConcurrencyLimiter,
  RemoteLimiter,
} from './model/remote-types.js';
import type { View } from './model/spec.js';
import type { Claim, ConcurrencyLimiter, RateLimiter } from './model/types.js';
import { startPolicy } from './policy/load.js';
import { hintAmong, shown } from './policy/source.js';
import type { Applied, Make } from './policy/version.js';
import { POLICY } from './rules/policy.js';

type Options = {
  /** The result of `host()`, which shares the counts between the processes of a machine. */
  host?: ReturnType<typeof host> | undefined;
  /** Default true. */
  watch?: boolean | string | undefined;
  /** As for `shared`. */
  ifMissing?: 'throw' | 'create' | undefined;
  perProcess?: boolean | string | undefined;
};

export interface Policy<Limiter = RateLimiter | ConcurrencyLimiter, Given = Claim> {
  /** The limits that these facts meet, for `reserveAll`, `reserveAllAsync` or `acquireAll`. */
  claims(facts: object): Given[];
  /** The limiter behind a limit, with the numbers of no plan. */
  limiter<Kind extends Limiter = Limiter>(name: string): Kind;
  /** Stops watching, and lets go of the limiters. Call it once no request is in flight. */
  close(): Promise<void>;
}

function limiterUnder({ limit, opened, store }: Applied, view: View | undefined): unknown {
  if (limit.isShadow) return { name: limit.name, [TARGET]: { store, view } };
  if (view === undefined) return opened.limiter;
  const { capacityOption } = ALGORITHMS[limit.spec.kind];
  const numbers = capacityOption ? { [capacityOption]: view.capacity } : view.resetAtMs && { resetAt: view.resetAtMs };
  return (opened.limiter as RateLimiter).with({ limit: view.limit, ...numbers });
}

const toClaim: Make<AnyClaim> = (applied, key, view, facts) =>
  view === null ? undefined : ({ limiter: limiterUnder(applied, view), key, cost: applied.costOf(facts) } as AnyClaim);

/**
 * Makes limiters from a YAML or JSON file, and follows its changes.
 *
 * @example
 * const policy = loadPolicy('limits.yaml', { host: host('my-app') });
 * app.use(rateLimit({ policy, facts: ({ org }) => ({ tenant: org?.id ?? null, plan: org?.plan ?? null }) }));
 */
export function loadPolicy(file: string | URL, options?: Options & { redis?: undefined }): Policy;
export function loadPolicy(
  file: string | URL,
  options: Options & { redis: (RedisRateOptions | RedisConcurrencyOptions) | undefined },
): Policy<RemoteLimiter | RemoteConcurrencyLimiter | RateLimiter | ConcurrencyLimiter, AnyClaim>;
export function loadPolicy(file: unknown, options: unknown = {}): Policy<unknown, AnyClaim> {
  const running = startPolicy(file, options);
  const policy: Policy<unknown, AnyClaim> = {
    claims: (facts) => Object.defineProperty(running.each(facts, toClaim), MAY_LACK_NAMES, { value: true }),
    limiter(name) {
      const { limits } = running.version;
      const found = limits.find(({ limit }) => limit.name === name);
      if (found !== undefined) return found.opened.limiter as never;
      const hint = hintAmong(
        `${name}`,
        limits.map(({ limit }) => limit.name),
      );
      throw new LimiterError('ERR_INVALID_ARGUMENT', `The policy has no limit ${shown(`${name}`)}. ${hint}`);
    },
    close: () => running.close(),
  };
  return Object.defineProperty(policy, POLICY, { value: running });
}
