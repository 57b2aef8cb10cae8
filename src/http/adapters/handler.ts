// Limits for a function from Request to Response.
import { LimiterError } from '../../model/errors.js';
import { invalidArgument } from '../../model/input.js';
import type { Grant } from '../../model/types.js';
import { grantOn } from '../grant-of.js';
import { parseSettings, type Settings } from '../options.js';
import { PROBLEM_MEDIA_TYPE, problemJson, refusalStatus, withRefusalStatus } from '../response/refusal.js';
import type { OptionsFor } from '../types.js';
import { type ServerInfo, WebExchange } from './web-exchange.js';
import { checkResponse, turnAway } from './web-gate.js';
import { withOwnHeaders } from './web-headers.js';

type Respond<Given> = (request: Given, grant: Grant) => Response | Promise<Response>;

const NO_ADDRESS =
  'This request has no client address, and a rule counts by address. Give the rule a key, or behind a proxy or on a ' +
  'platform such as Next.js, give withRateLimit trustProxy: the number of proxies that write X-Forwarded-For.';

class HandlerExchange<Given extends Request> extends WebExchange<Given> {
  protected readonly serverInfo: ServerInfo | undefined;

  constructor(settings: Settings, request: Given, serverInfo: unknown) {
    super(settings, request);
    this.serverInfo = serverInfo as ServerInfo | undefined;
  }

  protected get raw(): Request {
    return this.request;
  }

  override defaultKey(): string {
    if (this.settings.addresses.isUnknowable(this, this.client))
      throw new LimiterError('ERR_INVALID_OPTION', NO_ADDRESS);
    return super.defaultKey();
  }
}

async function refuse<Given extends Request>(exchange: HandlerExchange<Given>, respond: Respond<Given> | undefined) {
  if (respond !== undefined)
    return withRefusalStatus(exchange, checkResponse(await respond(exchange.request, grantOn([exchange]))));
  const headers = { 'Content-Type': PROBLEM_MEDIA_TYPE };
  return new Response(problemJson(exchange), { status: refusalStatus(exchange), headers });
}

/**
 * Puts limits in front of a handler for Next.js, Bun or Deno. Further arguments pass through.
 *
 * @example
 * export const POST = withRateLimit({ rules: [{ limiter: perIp }], trustProxy: 1 }, async (request) => new Response('ok'));
 */
export function withRateLimit<Given extends Request, Rest extends unknown[], Result extends Response | undefined>(
  options: OptionsFor<Given, Response, Respond<Given>>,
  handler: (request: Given, ...rest: Rest) => Result | Promise<Result>,
): (request: Given, ...rest: Rest) => Promise<Response | Extract<Result, undefined>> {
  const settings = parseSettings(options);
  if (typeof handler !== 'function') throw invalidArgument('handler', handler, 'a function from Request to Response');
  const { respond } = options;
  return async (request, ...rest) => {
    if (typeof request?.headers?.get !== 'function')
      throw invalidArgument('request', typeof request, "a Request. For node:http and Express, import 'weirgate/http'");
    const exchange = new HandlerExchange(settings, request, rest[0]);
    const refusal = await turnAway(exchange, refuse, respond);
    const response = refusal ?? (await exchange.answerBy(() => handler(request, ...rest)));
    // Bun's handler returns nothing for a request that it has upgraded.
    return (response && withOwnHeaders(request, response)) as Response;
  };
}
