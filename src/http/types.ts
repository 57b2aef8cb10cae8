import type { AnyClaim, RemoteGrant } from '../model/remote-types.js';
import type { Count, Decision, Duration, Grant, Key } from '../model/types.js';

type AnyLimiter = AnyClaim['limiter'];

/** What a callback may return: a value or none, now or later. */
type Result<T> = T | null | undefined | PromiseLike<T | null | undefined>;

export type RuleFor<Request, Response> = {
  /** A limiter or a view, or a function that picks one for each request. `undefined` from it skips the rule. */
  limiter: AnyLimiter | ((request: Request) => Result<AnyLimiter>);
  /**
   * A constant, or a function. Where that returns `undefined`, the key is `client`: the key of the client's address.
   * So it is for a rate limiter's rule with no `key`. A concurrency limiter's must have one.
   */
  key?: Key | ((request: Request, client: string) => Result<Key>) | undefined;
  cost?: Count | ((request: Request) => Result<Count>) | undefined;
  /** The true cost, asked when the handler ends the response. `undefined` keeps the charge. */
  settle?: ((request: Request, response: Response, status: number) => Result<Count>) | undefined;
};

export type HeaderStyle = 'draft-11' | 'draft-12' | 'draft-6' | 'legacy';

export type OptionsFor<Request, Response, Respond> = {
  /** All or nothing: a request that one rule refuses is charged to none. */
  rules?: readonly RuleFor<Request, Response>[] | undefined;
  /** The result of `loadPolicy`. Its limits come before any `rules`, in the same decision. */
  policy?: { claims(facts: object): unknown } | undefined;
  /** What the policy is told of a request, besides `ip`, `method` and `path`. */
  facts?: ((request: Request) => object | PromiseLike<object>) | undefined;
  /** As Express's `trust proxy`. Default: the framework's own `ip`, else the socket's address. */
  trustProxy?: boolean | number | string | readonly string[] | ((address: string, hop: number) => boolean) | undefined;
  /** IPv6 clients are counted by a prefix of this many bits. Default 56. */
  ipv6Subnet?: number | undefined;
  /** Default `'draft-11'`. A refusal carries `Retry-After` whatever this is. */
  headers?: HeaderStyle | readonly HeaderStyle[] | false | undefined;
  /** Decides, counts and reports, but refuses and delays nothing. */
  shadow?: boolean | string | undefined;
  skip?: ((request: Request) => Result<boolean>) | undefined;
  /** A request that would pass within this time is held until it does. */
  wait?: Duration | undefined;
  /** A whole number, default 0. Higher ones go first under `wait`, and are shed last under `maxLoopDelay`. */
  priority?: ((request: Request) => Result<Count>) | undefined;
  /** Under `wait`, tenants share a limit in proportion to their weights. Default: the client's address. */
  tenant?: Key | ((request: Request) => Result<Key>) | undefined;
  /** A positive number, default 1. */
  weight?: Count | ((request: Request) => Result<Count>) | undefined;
  /** The most that a handler keeps its permits after its client has left. Default: by the slowest recent answers. */
  holdAfterClose?: Duration | undefined;
  /** Sheds requests with a 503 while this thread's event loop lags by more. */
  maxLoopDelay?: Duration | undefined;
  /** Called for each denial, in shadow mode too. */
  onDenied?: ((request: Request, grant: Grant) => void) | undefined;
  /** Answers a refused request in place of the problem document. The status and headers are already set. */
  respond?: Respond | undefined;
};

/** What `grantOf` gives. */
export type RequestGrant = Pick<RemoteGrant, 'allowed' | 'deniedBy' | 'retryAfterMs' | 'settle' | 'signal'> & {
  /** One for each rule that was asked, in order. */
  reservations: (Decision & { name: string; degraded?: true })[];
  /** Frees the request's permits before the response has ended. */
  release(): void;
  /** Frees them, and tells adaptive limiters that the upstream answered 429 or 503, or timed out. */
  overloaded(): void;
};
