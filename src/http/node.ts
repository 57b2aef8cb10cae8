import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { Grant } from '../types.js';
import { Gate } from './gate.js';
import { Middleware } from './middleware.js';
import { parseSettings } from './options.js';
import { PROBLEM_MEDIA_TYPE, problemJson } from './refusal.js';
import { releaseAtEnd } from './response-end.js';
import type { OptionsFor, RuleFor } from './types.js';

export { clientKey } from './client-key.js';

export type Rule<Request = IncomingMessage> = RuleFor<Request>;

/**
 * Middleware for node:http, node:http2, Express and Connect. It calls `next()` for a request that passes, answers one
 * that does not, and calls `next(error)` if a callback throws.
 *
 * @example
 * app.use(rateLimit({ rules: [{ limiter: perIp }, { limiter: inFlight, key: () => 'all' }] }));
 */
export function rateLimit<
  Request extends IncomingMessage | Http2ServerRequest = IncomingMessage,
  Response extends ServerResponse | Http2ServerResponse = ServerResponse,
>(
  options: OptionsFor<Request, (request: Request, response: Response, grant: Grant) => unknown>,
): (request: Request, response: Response, next: (error?: unknown) => void) => void {
  const gate = new Gate<Request>(parseSettings(options), (request) => request);
  const { respond } = options;
  const middleware = new Middleware<Request, Response>({
    prepare(_gate, verdict, request, response) {
      if (verdict.release !== undefined) releaseAtEnd(request, response, verdict.release);
      if (gate.hasHeaders(verdict) && !response.headersSent) gate.writeHeaders(response, verdict);
    },
    refuse(refusal, request, response) {
      // Something else, such as a timeout, has answered meanwhile.
      if (response.headersSent) return undefined;
      response.statusCode = refusal.status;
      if (respond !== undefined) return respond(request, response, refusal.grant);
      const body = problemJson(refusal);
      response.setHeader('Content-Type', PROBLEM_MEDIA_TYPE);
      response.setHeader('Content-Length', Buffer.byteLength(body));
      return response.end(body);
    },
  });
  return (request, response, next) => middleware.run(gate, request, response, next);
}
