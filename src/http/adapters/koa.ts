import type { DefaultContext, DefaultState, Middleware, ParameterizedContext } from 'koa';
import { invalidArgument } from '../../model/input.js';
import type { Grant } from '../../model/types.js';
import type { ProxySetting } from '../addresses/finder.js';
import { CLIENT_LEFT } from '../exchange.js';
import { decide, type Verdict } from '../gate.js';
import { grantOn } from '../grant-of.js';
import { parseSettings } from '../options.js';
import { writeHeaders } from '../response/headers.js';
import { PROBLEM_MEDIA_TYPE, problemJson, refusalStatus } from '../response/refusal.js';
import type { OptionsFor, RuleFor } from '../types.js';
import { looksLikeBody, toFailure } from './callbacks.js';
import { NodeExchange } from './node-exchange.js';

export { grantOf } from '../grant-of.js';
export type { RequestGrant } from '../types.js';

export type Rule<State = DefaultState, Custom = DefaultContext> = RuleFor<
  ParameterizedContext<State, Custom>,
  ParameterizedContext['response']
>;

type Respond<Context> = (ctx: Context, grant: Grant) => unknown;

class KoaExchange extends NodeExchange<ParameterizedContext> {
  #written: Record<string, string> | undefined;

  override get proxySetting(): ProxySetting | undefined {
    return this.request.app.proxy ? undefined : { name: "Koa's app.proxy", trustsAll: false };
  }

  protected override get endsItself(): boolean {
    return this.request.respond === false;
  }

  protected override get statusOnReturn(): number {
    return this.outgoing.statusCode;
  }

  override setHeader(name: string, value: string): void {
    this.#written ??= this.#keepHeadersOnError({});
    this.#written[name] = value;
    super.setHeader(name, value);
  }

  /** Koa answers an error with no headers but the error's own. That error may be shared, so it gets them back. */
  #keepHeadersOnError(written: Record<string, string>): Record<string, string> {
    const ctx = this.request;
    const { onerror } = ctx;
    ctx.onerror = (error: Error & { headers?: object }) => {
      const { headers } = Object(error);
      Reflect.set(Object(error), 'headers', { ...written, ...headers });
      onerror.call(ctx, error);
      Reflect.set(Object(error), 'headers', headers);
    };
    return written;
  }
}

async function refuse(exchange: KoaExchange, respond: Respond<never> | undefined): Promise<void> {
  const ctx = exchange.request;
  ctx.status = refusalStatus(exchange);
  if (respond === undefined) {
    ctx.set('Content-Type', PROBLEM_MEDIA_TYPE);
    ctx.body = problemJson(exchange);
    return;
  }
  const result = await respond(ctx as never, grantOn([exchange]));
  if (result !== ctx.body && looksLikeBody(result)) ctx.body = result;
  // Koa takes the status from a `Response`, and makes it 204 for no body.
  const { body, status } = ctx;
  if (body instanceof Response ? status === 200 : body === null && status === 204) ctx.status = refusalStatus(exchange);
}

/**
 * Koa middleware. Its callbacks take the context.
 *
 * @example
 * app.use(rateLimit({ rules: [{ limiter: perIp }, { limiter: perUser, key: (ctx) => ctx.state.user?.id }] }));
 */
export function rateLimit<State = DefaultState, Custom = DefaultContext>(
  options: OptionsFor<
    ParameterizedContext<State, Custom>,
    ParameterizedContext['response'],
    Respond<ParameterizedContext<State, Custom>>
  >,
): Middleware<State, Custom> {
  const settings = parseSettings(options);
  const { respond } = options;
  // Not an async function, whose rejection Express 4 would leave unhandled.
  return (given, next) => {
    const ctx = given as ParameterizedContext;
    if (typeof next !== 'function' || ctx.req?.headers === undefined) {
      throw invalidArgument('next', next, "Koa's. Outside Koa, import 'weirgate/http' or 'weirgate/hono'");
    }
    return run(new KoaExchange(settings, ctx, ctx.response, ctx.req, ctx.res), next, respond);
  };
}

async function run(exchange: KoaExchange, next: () => Promise<unknown>, respond?: Respond<never>) {
  let verdict: Verdict;
  try {
    const decided = decide(exchange);
    verdict = decided instanceof Promise ? await decided : decided;
    if (verdict !== 'abandon' && exchange.status === undefined) {
      writeHeaders(exchange);
      if (verdict === 'refuse') await refuse(exchange, respond);
    }
  } catch (error) {
    throw toFailure(error);
  }
  if (verdict === 'abandon') exchange.request.res.statusCode = exchange.status ?? CLIENT_LEFT;
  else if (verdict === 'pass') {
    const handling = next();
    exchange.follow(handling);
    await handling;
  }
}
