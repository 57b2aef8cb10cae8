// Headers for a Response that does not exist yet. They are kept on the request or context until it does.
import { exchangesOn, inLowerCase } from '../exchange.js';
import { writeHeaders } from '../response/headers.js';

/** Those of every middleware on the request. */
const WRITTEN = Symbol.for('weirgate.headers.1');
type Marked = { [WRITTEN]?: Map<string, string> };

export function getOwnHeader(request: object, name: string): unknown {
  return (request as Marked)[WRITTEN]?.get(name);
}

export function noteOwnHeader(request: object & Marked, name: string, value: string): void {
  request[WRITTEN] ??= new Map();
  request[WRITTEN].set(inLowerCase(name), value);
}

export function hasOwnHeaders(request: object, { headers }: Response): boolean {
  for (const [name, value] of (request as Marked)[WRITTEN] ?? []) if (headers.get(name) !== value) return false;
  return true;
}

/** Not a WebSocket's response, an error, an upstream's odd status, or one that has been read. */
export function canBeCopied({ status, bodyUsed }: Response): boolean {
  return status >= 200 && status <= 599 && !bodyUsed;
}

/** Adds the headers to a response that lacks them, after any of an upstream's. It may be shared, so it is copied. */
export function withOwnHeaders(request: object, given: Response): Response {
  const written = (request as Marked)[WRITTEN];
  if (written === undefined || hasOwnHeaders(request, given) || !canBeCopied(given)) return given;
  const response = new Response(given.body, given);
  const { headers } = response;
  for (const [name, value] of written) if (headers.get(name) === value) headers.delete(name);
  const target = { getHeader: (name: string) => headers.get(name) ?? undefined, setHeader: headers.set.bind(headers) };
  const hasOthers = [...written.keys()].some((name) => headers.has(name));
  if (hasOthers) for (const exchange of exchangesOn(request)) writeHeaders(exchange, target);
  else for (const [name, value] of written) headers.set(name, value);
  written.clear();
  return response;
}
