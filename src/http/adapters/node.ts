import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { Duplex } from 'node:stream';
import { invalidArgument } from '../../model/input.js';
import type { Grant } from '../../model/types.js';
import { grantOn } from '../grant-of.js';
import { parseSettings } from '../options.js';
import { PROBLEM_MEDIA_TYPE, problemJson, refusalStatus } from '../response/refusal.js';
import type { OptionsFor, RuleFor } from '../types.js';
import { looksLikeBody } from './callbacks.js';
import { runGate } from './middleware.js';
import { NodeExchange } from './node-exchange.js';
import { runUpgrade } from './upgrade.js';

export { clientKey } from '../addresses/client-key.js';
export { grantOf } from '../grant-of.js';
export type { RequestGrant } from '../types.js';

export type Rule<Request = IncomingMessage, Response = ServerResponse> = RuleFor<Request, Response>;

/**
 * Middleware for node:http, node:http2, Express and Connect. It calls `next()` for a request that passes, answers one
 * that does not, and calls `next(error)` if a callback throws.
 *
 * @example
 * const limit = rateLimit({ rules: [{ limiter: perIp }, { limiter: inFlight, key: 'all' }] });
 * app.use(limit);
 * server.on('upgrade', (req, socket, head) => limit.upgrade(req, socket, (error) => { … }));
 */
export function rateLimit<
  Request extends IncomingMessage | Http2ServerRequest = IncomingMessage,
  Response extends ServerResponse | Http2ServerResponse = ServerResponse,
>(
  options: OptionsFor<Request, Response, (request: Request, response: Response, grant: Grant) => unknown>,
): {
  (request: Request, response: Response, next: (error?: unknown) => void): void;
  /** The same rules for a server's `'upgrade'` event. A permit lasts as long as the socket. */
  upgrade(request: IncomingMessage, socket: Duplex, next: (error?: unknown) => void): void;
} {
  const settings = parseSettings(options);
  const { respond } = options;

  async function refuse(exchange: NodeExchange<Request, Response>): Promise<void> {
    const { request, response } = exchange;
    response.statusCode = refusalStatus(exchange);
    if (respond !== undefined) {
      const result = await respond(request, response, grantOn([exchange]));
      // A body that is returned and never sent would leave the request hanging. A stream or a timer may still send one.
      if (response.headersSent || !looksLikeBody(result)) return;
      throw invalidArgument('result of respond', result, 'none: send the body with res.end or res.json');
    }
    const body = problemJson(exchange);
    response.setHeader('Content-Type', PROBLEM_MEDIA_TYPE);
    response.setHeader('Content-Length', Buffer.byteLength(body));
    response.end(body);
  }

  function limit(request: Request, response: Response, next: (error?: unknown) => void): void {
    if (typeof next !== 'function') {
      throw invalidArgument('next', next, "a function. For Hono, import 'weirgate/hono', and for Koa, 'weirgate/koa'");
    }
    runGate(new NodeExchange(settings, request, response, request, response), refuse, next);
  }

  limit.upgrade = (request: IncomingMessage, socket: Duplex, next: (error?: unknown) => void) => {
    if (typeof next !== 'function') throw invalidArgument('next', next, 'a function, as in upgrade(req, socket, next)');
    runUpgrade(settings, request, socket, next);
  };
  return limit;
}
