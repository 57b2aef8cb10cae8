// The steps that Hono and `withRateLimit` share: both answer with a Response.
import type { Eventually } from '../../model/eventually.js';
import { invalidArgument } from '../../model/input.js';
import { CLIENT_LEFT, type Exchange } from '../exchange.js';
import { decide, type Verdict } from '../gate.js';
import { writeHeaders } from '../response/headers.js';
import { toFailure } from './callbacks.js';

type Refuse<Kind, Respond> = (exchange: Kind, respond: Respond) => Promise<Response>;

export function checkResponse(response: Response): Response {
  if (typeof response?.status === 'number') return response;
  throw invalidArgument('result of respond', response, 'a Response');
}

function fail(error: unknown): never {
  throw toFailure(error);
}

function carryOut<Kind extends Exchange, Respond>(
  exchange: Kind,
  refuse: Refuse<Kind, Respond>,
  respond: Respond,
  verdict: Verdict,
): Eventually<Response | undefined> {
  if (verdict === 'abandon') return new Response(null, { status: CLIENT_LEFT });
  writeHeaders(exchange);
  return verdict === 'refuse' ? refuse(exchange, respond).catch(fail) : undefined;
}

/** The answer to a request that is not to reach its handler. */
export function turnAway<Kind extends Exchange, Respond>(
  exchange: Kind,
  refuse: Refuse<Kind, Respond>,
  respond: Respond,
): Eventually<Response | undefined> {
  try {
    const verdict = decide(exchange);
    if (verdict instanceof Promise) return verdict.then((known) => carryOut(exchange, refuse, respond, known), fail);
    return carryOut(exchange, refuse, respond, verdict);
  } catch (error) {
    return fail(error);
  }
}
