type Code =
  | 'ERR_INVALID_OPTION'
  | 'ERR_INVALID_ARGUMENT'
  | 'ERR_NOT_SHARED'
  | 'ERR_INCOMPATIBLE_HANDLE'
  | 'ERR_ENGINE_UNAVAILABLE'
  | 'ERR_HOST_UNAVAILABLE'
  | 'ERR_INVALID_SNAPSHOT'
  | 'ERR_COST_TOO_HIGH'
  | 'ERR_QUEUE_FULL'
  | 'ERR_TIMEOUT'
  | 'ERR_CLOSED'
  | 'ERR_STORE_UNAVAILABLE'
  | 'ERR_TABLE_FULL'
  | 'ERR_TOO_MANY_THREADS';

/**
 * Every error that weirgate raises. A denial is a result, not an error.
 *
 * @example
 * if (error instanceof LimiterError && error.code === 'ERR_TIMEOUT') return busy();
 */
export class LimiterError extends Error {
  override readonly name = 'LimiterError';
  readonly code: Code;
  /** On a wait that was given up: the least milliseconds after which the same call could pass, where that is known. */
  declare readonly retryAfterMs?: number;

  constructor(code: Code, message: string, options?: { cause?: unknown; retryAfterMs?: number | undefined }) {
    super(message, options);
    this.code = code;
    if (options?.retryAfterMs !== undefined) this.retryAfterMs = options.retryAfterMs;
  }
}

// A process can hold several copies of the package, as each bundle of a Next.js server does, and they share limiters.
const BRAND = Symbol.for('weirgate.LimiterError');
Object.defineProperty(LimiterError.prototype, BRAND, { value: true });
Object.defineProperty(LimiterError, Symbol.hasInstance, {
  value(this: unknown, error: unknown): boolean {
    return this === LimiterError ? BRAND in Object(error) : Function.prototype[Symbol.hasInstance].call(this, error);
  },
});
