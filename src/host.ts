import { BORROW, type Borrow, HostApp, type HostListing } from './limiters/host-app.js';
import { IsolatedApp, isIsolating } from './limiters/isolated-app.js';
import { OneProcessApp } from './limiters/one-process-app.js';
import type { ConcurrencyLimiter, RateLimiter } from './model/types.js';
import { hasHostTier } from './stores/memory/host/native.js';

type Options = {
  /** Where the live counts are. Default `/dev/shm/weirgate-<uid>`. */
  directory?: string | undefined;
  /** Where limiters of an hour or more are saved, or `false`. Default: the platform's place for a user's state. */
  stateDirectory?: string | false | undefined;
};

// Private to this file, which makes a consumer's declarations spell it out.
type App = {
  readonly name: string;
  /** Gives every thread of every process of this user the same limiter. Its counts outlive them all. */
  shared<Limiter extends RateLimiter | ConcurrencyLimiter>(name: string, create: () => Limiter): Limiter;
  /** The limiters that exist. Looking makes none. */
  list(): { [Field in keyof HostListing]: HostListing[Field] }[];
  /** Deletes the limiter, or all the app's limiters, unless a process has it open. Returns the names of those deleted. */
  remove(name?: string): string[];
};

/**
 * Limiters that all the processes of a machine share, through files in `directory`. That needs Linux and the package
 * koffi. On macOS and Windows it serves one process. Long limiters are saved to disk, and outlast a reboot.
 *
 * @example
 * export const perIp = host('my-app').shared('per-ip', () => tokenBucket({ limit: 100, window: '1s' }));
 */
export function host(name: string, options: Options = {}): App {
  const app = new HostApp(name, options);
  const real = hasHostTier() ? app : new OneProcessApp(app);
  const current = () => (isIsolating() ? new IsolatedApp(app.folder) : real);
  const borrow: Borrow = (limiterName, create) => current().borrow(limiterName, create);
  const methods: App = {
    name: app.name,
    shared: (limiterName, create) => current().shared(limiterName, create),
    list: () => current().list(),
    remove: (limiterName) => current().remove(limiterName),
  };
  return Object.defineProperty(methods, BORROW, { value: borrow });
}
