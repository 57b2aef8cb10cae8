import type { DefaultContext, DefaultState, Middleware, ParameterizedContext } from 'koa';
import { invalidArgument } from '../model/input.js';
import type { Grant } from '../model/types.js';
import { looksLikeBody, toFailure } from './callbacks.js';
import { CLIENT_LEFT, type Exchange, NodeExchange } from './exchange.js';
import { Gate, type Ruling } from './gate.js';
import { parseSettings } from './options.js';
import { PROBLEM_MEDIA_TYPE, type Refusal } from './refusal.js';
import type { OptionsFor, RuleInputFor } from './types.js';

export type { RequestGrant } from './types.js';
export { grantOf } from './verdict.js';

export type RuleInput<State = DefaultState, Custom = DefaultContext> = RuleInputFor<
  ParameterizedContext<State, Custom>,
  ParameterizedContext['response']
>;

type Respond<Context> = (ctx: Context, grant: Grant) => unknown;

class KoaExchange extends NodeExchange<ParameterizedContext> {
  #written: Record<string, string> | undefined;

  override get proxySetting(): Exchange['proxySetting'] {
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

async function refuse(ctx: ParameterizedContext, refusal: Refusal, respond: Respond<never> | undefined): Promise<void> {
  ctx.status = refusal.status;
  if (respond === undefined) {
    ctx.set('Content-Type', PROBLEM_MEDIA_TYPE);
    ctx.body = refusal.problemJson();
    return;
  }
  const result = await respond(ctx as never, refusal.grant);
  if (result !== ctx.body && looksLikeBody(result)) ctx.body = result;
  // Koa takes the status from a `Response`, and makes it 204 for no body.
  const { body, status } = ctx;
  if (body instanceof Response ? status === 200 : body === null && status === 204) ctx.status = refusal.status;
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
  const gate = new Gate(parseSettings(options));
  const { respond } = options;
  // Not an async function, whose rejection Express 4 would leave unhandled.
  return (given, next) => {
    const ctx = given as ParameterizedContext;
    if (typeof next !== 'function' || ctx.req?.headers === undefined) {
      throw invalidArgument('next', next, "Koa's. Outside Koa, import 'weirgate/http' or 'weirgate/hono'");
    }
    return run(gate, ctx, next, respond);
  };
}

async function run(gate: Gate, ctx: ParameterizedContext, next: () => Promise<unknown>, respond?: Respond<never>) {
  const exchange = new KoaExchange(ctx, ctx.response, ctx.req, ctx.res);
  let ruling: Ruling;
  try {
    const decided = gate.decide(exchange);
    ruling = decided instanceof Promise ? await decided : decided;
    if (typeof ruling !== 'string' && exchange.status === undefined) {
      ruling.writeHeaders(exchange);
      if (ruling.refusal !== undefined) await refuse(ctx, ruling.refusal, respond);
    }
  } catch (error) {
    throw toFailure(error);
  }
  if (ruling === 'abandoned') ctx.res.statusCode = exchange.status ?? CLIENT_LEFT;
  else if (ruling === 'exempt' || ruling.refusal === undefined) {
    const handling = next();
    exchange.follow(handling);
    await handling;
  }
}
