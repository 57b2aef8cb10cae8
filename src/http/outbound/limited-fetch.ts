// A `fetch` that waits for its rules, and listens to what the upstream says of its own limits.
import { Charge } from '../../admission/charge.js';
import { releasePermits } from '../../admission/claims/grant.js';
import { undoEach } from '../../admission/claims/local.js';
import { acquireTogether, isPaced } from '../../admission/waiting/joint.js';
import { parsePriority, parseTenant, parseWeight, type Wait } from '../../admission/waiting/wait-options.js';
import { MAX_TIMER_MS, monotonicMs, realAlarm } from '../../clock/precise.js';
import { LimiterError } from '../../model/errors.js';
import { andThen } from '../../model/eventually.js';
import { parseCount, parseDuration, parseOptions } from '../../model/input.js';
import type { Count, Duration } from '../../model/types.js';
import { type Callback, constantOrCallback, parseCallback } from '../../rules/callbacks.js';
import { chargesOf, type RuleCharge } from '../../rules/charges.js';
import { parseRules } from '../../rules/rules.js';
import { isEstimate, settleEstimate } from '../../rules/settling.js';
import type { OptionsFor, RuleFor } from '../types.js';
import { type Fetch, Outgoing } from './outgoing.js';
import { chargesOfUpstream, Pace, paceOf } from './pace.js';
import { noticeOf } from './quota-headers.js';
import { watchBody } from './watched-body.js';

type Options = Pick<OptionsFor<Request, Response, never>, 'tenant' | 'weight' | 'priority'> & {
  /** A rule's default key is the URL's origin, which a `key` function gets second. */
  rules: readonly RuleFor<Request, Response>[];
  /** What sends. Default: the global one. */
  fetch?: Fetch | undefined;
  /** The longest that one call waits in all. Default `'1 min'`. */
  wait?: Duration | undefined;
  /** Repeats of a request that the upstream refused for its rate. Default 2. */
  retries?: Count | undefined;
  /** The most that one response can pause a key. Default `'1h'`. */
  maxPause?: Duration | undefined;
};

const OPTIONS = ['rules', 'fetch', 'wait', 'retries', 'maxPause', 'tenant', 'weight', 'priority'] as const;
const MOST_RETRIES = 1000;
/** A repeat has waited its turn already. Priorities are whole, so it overtakes none that is higher. */
const HEAD_START = 0.5;
const LONGEST_STANDING_BACK_MS = 1000;

const byOrigin: Callback = (_request, origin) => origin;

function parseFetchOptions(given: unknown) {
  const options = parseOptions('limitedFetch', given, OPTIONS);
  return {
    rules: parseRules(options.rules, byOrigin),
    send: (parseCallback('fetch', options.fetch) ?? globalThis.fetch) as Fetch,
    waitMs: parseDuration('wait', options.wait ?? '1 min', 0, MAX_TIMER_MS),
    retries: parseCount('retries', options.retries ?? 2, 0, MOST_RETRIES),
    maxPauseMs: parseDuration('maxPause', options.maxPause ?? '1h', 0, MAX_TIMER_MS),
    priority: constantOrCallback(options.priority, parsePriority),
    tenant: constantOrCallback(options.tenant, parseTenant),
    weight: constantOrCallback(options.weight, parseWeight),
  };
}

type Settings = ReturnType<typeof parseFetchOptions>;

function sleepUntil(dueMs: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = realAlarm(dueMs, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Permits return when the body has ended, and each `settle` gets a response of its own to read. */
function followBody(outgoing: Outgoing, charges: readonly RuleCharge[], original: Response): Response {
  const estimates = charges.filter(isEstimate);
  if (estimates.length === 0 && !charges.some(({ isHeld, account }) => isHeld && account.store.holdsPermits))
    return original;
  const watched = watchBody(original, releasePermitsOf.bind(undefined, charges));
  for (const charge of estimates) {
    const { response, drop } = watched.copy();
    andThen(settleEstimate(charge, outgoing.request, response, original.status), drop);
  }
  return watched.response;
}

/** Only a whole body tells an adaptive limit how long the work took. */
function releasePermitsOf(charges: readonly RuleCharge[], isWhole: boolean): void {
  releasePermits(charges, isWhole ? false : undefined);
}

/** One call, through all its tries. */
class Call {
  readonly #settings: Settings;
  readonly #outgoing: Outgoing;
  readonly #pace: Pace;
  readonly #ofUpstream: readonly RuleCharge[];
  readonly #wait: Wait;
  #charges: readonly RuleCharge[];
  /** When it may be sent again, and whether the upstream said so. Undefined if it may not. */
  #retry: { atMs: number; isTold: boolean } | undefined;

  constructor(settings: Settings, outgoing: Outgoing, charges: readonly RuleCharge[], wait: Wait) {
    this.#settings = settings;
    this.#outgoing = outgoing;
    this.#charges = charges;
    this.#ofUpstream = chargesOfUpstream(charges, outgoing.origin);
    this.#pace = paceOf(this.#ofUpstream[0].account);
    this.#wait = { ...wait, onBlocked: (waitMs) => this.#pace.noteBlock(this.#ofUpstream[0].account, waitMs) };
  }

  async run(): Promise<Response> {
    await this.#takeTurn(monotonicMs() + this.#wait.timeoutMs).catch((error) => Promise.reject(this.#explained(error)));
    let response = await this.#send();
    for (let retries = this.#settings.retries; retries > 0 && this.#retry !== undefined; retries--) {
      const refused = response;
      const drop = () => void refused.body?.cancel?.().catch(() => {});
      try {
        if (!(await this.#waitToRepeat(this.#retry))) break;
      } catch (error) {
        if (error instanceof LimiterError && !this.#wait.signal?.aborted) break;
        drop();
        throw error;
      }
      drop();
      response = await this.#send();
    }
    return response;
  }

  /** A limiter's own message would blame its limit for the upstream's pause. */
  #explained(error: unknown): unknown {
    const isTimeout =
      error instanceof LimiterError && error.code === 'ERR_TIMEOUT' && error !== this.#wait.signal?.reason;
    if (!isTimeout) return error;
    const why =
      this.#pace.pausedUntilMs > monotonicMs() ? 'The upstream has asked for a pause' : error.message.slice(0, -1);
    const message = `${why}, so the call was not sent. limitedFetch waits ${this.#settings.waitMs} ms, its option wait.`;
    return new LimiterError(error.code, message, { cause: error, retryAfterMs: error.retryAfterMs });
  }

  /** What is left of the time stays for the next try. */
  async #takeTurn(deadlineMs: number, headStart = 0): Promise<void> {
    const wait = this.#wait;
    wait.signal?.throwIfAborted();
    const own = { ...wait, priority: wait.priority + headStart };
    if (headStart > 0) own.timeoutMs = Math.max(0, Math.floor(deadlineMs - monotonicMs()));
    const space = () => this.#pace.space(this.#ofUpstream);
    if (!this.#charges.some(isPaced)) await acquireTogether(this.#charges, own, space);
    else {
      // Around a leaky bucket the rules are passed one after the other, so a pause can have begun behind this call.
      await acquireTogether(this.#charges, own, () => {});
      const { cause, retryAfterMs } = await this.#ofUpstream[0].account.peek(0);
      if (cause === 'blocked' && this.#pace.isPause(retryAfterMs)) {
        await undoEach(this.#charges);
        return this.#takeTurn(deadlineMs, HEAD_START);
      }
      space();
    }
    wait.timeoutMs = Math.max(0, deadlineMs - monotonicMs());
  }

  /** False if that would take too long. After a pause that was a guess, others find out first whether it has helped. */
  async #waitToRepeat({ atMs, isTold }: { atMs: number; isTold: boolean }): Promise<boolean> {
    const [pace, { signal, timeoutMs }] = [this.#pace, this.#wait];
    const deadlineMs = monotonicMs() + timeoutMs;
    const standBackMs = Math.min(LONGEST_STANDING_BACK_MS, 2 * pace.tripMs);
    const dueMs = () => (isTold ? atMs : Math.max(atMs, pace.pausedUntilMs + standBackMs));
    while (dueMs() > monotonicMs() && !signal?.aborted) {
      if (dueMs() > deadlineMs) return false;
      await sleepUntil(dueMs(), signal);
    }
    this.#charges = this.#charges.map(
      ({ account, cost, isFinal, source }) => new Charge(account, cost, isFinal, source),
    );
    await this.#takeTurn(deadlineMs, HEAD_START);
    return true;
  }

  async #send(): Promise<Response> {
    const sentAtMs = monotonicMs();
    try {
      return this.#receive(await this.#outgoing.sendBy(this.#settings.send), sentAtMs);
    } catch (error) {
      releasePermits(this.#charges, (error as Error | undefined)?.name === 'TimeoutError' || undefined);
      throw error;
    }
  }

  #receive(response: Response, sentAtMs: number): Response {
    const [outgoing, charges] = [this.#outgoing, this.#charges];
    const notice = noticeOf(response);
    // Another origin's limits are not this key's.
    const isElsewhere = response.redirected && new URL(response.url).origin !== outgoing.origin;
    const pauseMs = (isElsewhere ? new Pace() : this.#pace).hear(notice, sentAtMs, this.#settings.maxPauseMs);
    if (!isElsewhere && (pauseMs > 0 || notice.isRefusal)) this.#pace.pause(this.#ofUpstream, pauseMs);
    if (notice.isRefusal || response.status === 503) releasePermits(charges, true);
    // A request that was redirected may have been carried out on the way.
    const isSafe = outgoing.isRepeatable && (!response.redirected || ['GET', 'HEAD'].includes(outgoing.method));
    const isTold = notice.retryAfterMs !== undefined || notice.quotas.some(({ remaining }) => remaining < 1);
    this.#retry = notice.isRefusal && isSafe ? { atMs: monotonicMs() + pauseMs, isTold } : undefined;
    return followBody(outgoing, charges, response);
  }
}

/**
 * A `fetch` for someone else's API. It waits for its rules, and when the upstream says that nothing is left, it pauses
 * that origin for everyone who shares the limiters.
 *
 * @example
 * const client = new OpenAI({ fetch: limitedFetch({ rules: [{ limiter: requests }] }) });
 */
export function limitedFetch(options: Options): Fetch {
  const settings = parseFetchOptions(options);
  return async (input, init) => {
    const outgoing = new Outgoing(input, init);
    const { signal } = outgoing;
    signal?.throwIfAborted();
    const charges = await chargesOf(settings.rules, outgoing);
    if (charges.length === 0) return outgoing.sendBy(settings.send);
    const priority = parsePriority((await settings.priority(outgoing.request)) ?? 0);
    const tenant = parseTenant(await settings.tenant(outgoing.request));
    const weight = parseWeight(await settings.weight(outgoing.request));
    const wait = { cost: 1, timeoutMs: settings.waitMs, signal, priority, tenant, weight };
    return new Call(settings, outgoing, charges, wait).run();
  };
}
