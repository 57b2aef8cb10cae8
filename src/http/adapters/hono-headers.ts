// Headers on a Hono context. A response that was not made through the context lacks those that were set on it.
import type { Context } from 'hono';
import { exchangesOn, inLowerCase } from '../exchange.js';
import { writeHeaders } from '../response/headers.js';

/** The headers that every `rateLimit` has set on a request. Reading them back from Hono would make a Response. */
const WRITTEN = Symbol.for('weirgate.headers.1');
type Marked = Context & { [WRITTEN]?: Map<string, string> };

export function getOwnHeader(c: Marked, name: string): unknown {
  return c[WRITTEN]?.get(name);
}

export function setOwnHeader(c: Marked, name: string, value: string): void {
  c[WRITTEN] ??= new Map();
  c[WRITTEN].set(inLowerCase(name), value);
  c.header(inLowerCase(name), value);
}

export function hasOwnHeaders(c: Marked, { headers }: Response): boolean {
  for (const [name, value] of c[WRITTEN] ?? []) if (headers.get(name) !== value) return false;
  return true;
}

/** Older versions of Hono change the response that they replace, which fails on one from `fetch`. */
export function replaceResponse(c: Context, response: Response): void {
  c.res = undefined;
  c.res = response;
}

/** Adds the headers to a response that lacks them, after any of an upstream's. It may be shared, so it is copied. */
export function restoreHeaders(c: Marked): void {
  const written = c[WRITTEN];
  if (written === undefined || !c.finalized || hasOwnHeaders(c, c.res)) return;
  // Neither a WebSocket's response nor one that has been read can be copied.
  if (c.res.status === 101 || c.res.bodyUsed) return;
  const response = new Response(c.res.body, c.res);
  const { headers } = response;
  for (const [name, value] of written) if (headers.get(name) === value) headers.delete(name);
  const target = { getHeader: (name: string) => headers.get(name) ?? undefined, setHeader: headers.set.bind(headers) };
  for (const exchange of exchangesOn(c)) writeHeaders(exchange, target);
  written.clear();
  replaceResponse(c, response);
}
