import type { Context, Env, MiddlewareHandler, Next } from 'hono';
import { invalidArgument } from '../../model/input.js';
import type { Grant } from '../../model/types.js';
import { grantOn } from '../grant-of.js';
import { parseSettings } from '../options.js';
import { PROBLEM_MEDIA_TYPE, problemJson, refusalStatus, withRefusalStatus } from '../response/refusal.js';
import type { OptionsFor, RuleFor } from '../types.js';
import { exchangeOf, type HonoExchange, replaceResponse } from './hono-exchange.js';
import { checkResponse, turnAway } from './web-gate.js';
import { hasOwnHeaders, withOwnHeaders } from './web-headers.js';

export { grantOf } from '../grant-of.js';
export type { RequestGrant } from '../types.js';

export type Rule<E extends Env = Env> = RuleFor<Context<E>, Response>;

type Respond<E extends Env> = (c: Context<E>, grant: Grant) => Response | Promise<Response>;

async function refuse<E extends Env>(exchange: HonoExchange, respond: Respond<E> | undefined) {
  const c = exchange.request;
  if (respond === undefined) {
    return c.body(problemJson(exchange), refusalStatus(exchange), { 'Content-Type': PROBLEM_MEDIA_TYPE });
  }
  c.status(refusalStatus(exchange));
  const response = checkResponse(await respond(c, grantOn([exchange])));
  // One made through the context has the refusal's status unless it names another, so its 200 is meant.
  const isFromContext = response.headers.has('Retry-After') || response.headers.has('RateLimit');
  return isFromContext && hasOwnHeaders(c, response) ? response : withRefusalStatus(exchange, response);
}

async function run<E extends Env>(exchange: HonoExchange, next: Next, respond: Respond<E> | undefined) {
  const c = exchange.request;
  const deciding = turnAway(exchange, refuse, respond);
  const refusal = deciding instanceof Promise ? await deciding : deciding;
  if (refusal === undefined) await exchange.runHandler(next);
  else c.res = refusal;
  // A response that was not made through the context lacks the headers that were set on it.
  if (c.finalized) replaceResponse(c, withOwnHeaders(c, c.res));
  return undefined;
}

/**
 * Hono middleware. Its callbacks take the context.
 *
 * @example
 * app.use(rateLimit({ rules: [{ limiter: perIp }, { limiter: perUser, key: (c) => c.req.header('x-api-key') }] }));
 */
export function rateLimit<E extends Env = Env>(
  options: OptionsFor<Context<E>, Response, Respond<E>>,
): MiddlewareHandler<E> {
  const settings = parseSettings(options);
  const { respond } = options;
  // Not an async function, whose rejection Express 4 would leave unhandled.
  return (c, next) => {
    if (typeof next !== 'function' || typeof c.newResponse !== 'function') {
      throw invalidArgument('next', next, "Hono's. Outside Hono, import 'weirgate/http' or 'weirgate/koa'");
    }
    return run(exchangeOf(settings, c), next, respond);
  };
}
