// A Hono request, on @hono/node-server or on a server that shows only a Request and a Response.

import type { Context, Next } from 'hono';
import { nextTurn } from '../clock/timers.js';
import { type EndListener, type Exchange, NodeExchange, OWN_PROXY_SETTING } from './exchange.js';
import { verdictsOn } from './verdict.js';

/** A body this small counts as sent even if nobody reads it, as it would in a socket's buffer. */
const READ_AHEAD_BYTES = 65_536;

/** The headers that every `rateLimit` has set on a request. Reading them back from Hono would make a Response. */
const WRITTEN = Symbol.for('weirgate.headers.1');
type Marked = Context & { [WRITTEN]?: Map<string, string> };

/** Gives the same response, whose body calls back when it ends or is dropped. */
async function watchingBody(response: Response, onEnd: () => void): Promise<Response> {
  const readAhead = new ByteLengthQueuingStrategy({ highWaterMark: READ_AHEAD_BYTES });
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>({}, undefined, readAhead);
  // An error reaches the reader through the stream. The turn lets a body that is ready end before it is returned.
  await Promise.race([response.body?.pipeTo(writable).then(onEnd, onEnd), nextTurn()]);
  return new Response(readable, response);
}

class HonoNodeExchange extends NodeExchange<Context> {
  protected override get statusOnReturn(): number {
    return this.status ?? this.request.res.status;
  }
}

export class HonoExchange implements Exchange {
  readonly request: Marked;
  readonly socket: object | undefined;
  readonly frameworkAddress = undefined;
  client: string | undefined = undefined;
  readonly #node: NodeExchange | undefined;
  readonly proxySetting = OWN_PROXY_SETTING;
  /** Without a Node server: to be told when the body ends. */
  #listener: EndListener | undefined;
  #hasReturned = false;

  constructor(c: Context) {
    // What @hono/node-server puts in `c.env`.
    const { incoming, outgoing } = c.env?.server?.incoming ? c.env.server : (c.env ?? {});
    this.request = c;
    this.#node = incoming && outgoing ? new HonoNodeExchange(c, undefined, incoming, outgoing) : undefined;
    this.socket = incoming?.socket ?? incoming?.client;
  }

  get response(): Response {
    return this.request.res;
  }

  get peerAddress(): string | undefined {
    if (this.socket !== undefined) return (this.socket as { remoteAddress?: string }).remoteAddress;
    // Deno's server and Bun's tell it in `c.env`.
    const { env, req } = this.request;
    return env?.remoteAddr?.hostname ?? (env?.server ?? env)?.requestIP?.(req.raw)?.address;
  }

  get forwardedFor(): unknown {
    return this.request.req.header('x-forwarded-for');
  }

  get hasClientLeft(): boolean {
    return this.#node ? this.#node.hasClientLeft : this.request.req.raw.signal.aborted;
  }

  get status(): number | undefined {
    return this.#hasReturned ? this.request.res.status : this.#node?.status;
  }

  getHeader(name: string): unknown {
    return this.request[WRITTEN]?.get(name);
  }

  setHeader(name: string, value: string): void {
    const c = this.request;
    c[WRITTEN] ??= new Map();
    c[WRITTEN].set(name, value);
    c.header(name, value);
  }

  onClose(listener: () => void): () => void {
    if (this.#node) return this.#node.onClose(listener);
    const { signal } = this.request.req.raw;
    if (signal.aborted) listener();
    else signal.addEventListener('abort', listener, { once: true });
    return () => signal.removeEventListener('abort', listener);
  }

  watchEnd(listener: EndListener): void {
    if (this.#node) this.#node.watchEnd(listener);
    else this.#listener = listener;
  }

  follow(handling: unknown): void {
    this.#node?.follow(handling);
  }

  runHandler(next: Next): Promise<void> {
    if (this.#listener !== undefined) return this.#runWatchingBody(next, this.#listener);
    const handling = next();
    this.follow(handling);
    return handling;
  }

  async #runWatchingBody(next: Next, listener: EndListener): Promise<void> {
    const c = this.request;
    const unwatch = this.onClose(() => (this.#hasReturned ? listener.onEnd(this.status) : listener.onClientLeft()));
    const end = () => {
      unwatch();
      listener.onEnd(this.status);
    };
    let hasBody = false;
    try {
      await next();
      this.#hasReturned = true;
      // Hono drops the body of an answer to HEAD, neither read nor cancelled.
      hasBody = c.finalized && c.req.method !== 'HEAD' && c.res.body !== null && !this.hasClientLeft;
    } finally {
      if (!hasBody) end();
    }
    if (hasBody) this.replace(await watchingBody(c.res, end));
  }

  /** Older versions of Hono change the response that they replace, which fails on one from `fetch`. */
  replace(response: Response): void {
    this.request.res = undefined;
    this.request.res = response;
  }

  /** False for a response that was not made through the context, and so lacks the headers set on it. */
  hasHeaders({ headers }: Response): boolean {
    for (const [name, value] of this.request[WRITTEN] ?? []) if (headers.get(name) !== value) return false;
    return true;
  }

  /** Adds the headers to a response that lacks them, after any of an upstream's. It may be shared, so it is copied. */
  restoreHeaders(): void {
    const c = this.request;
    const written = c[WRITTEN];
    if (written === undefined || !c.finalized || this.hasHeaders(c.res)) return;
    // Neither a WebSocket's response nor one that has been read can be copied.
    if (c.res.status === 101 || c.res.bodyUsed) return;
    const response = new Response(c.res.body, c.res);
    const { headers } = response;
    for (const [name, value] of written) if (headers.get(name) === value) headers.delete(name);
    const target = {
      getHeader: (name: string) => headers.get(name) ?? undefined,
      setHeader: headers.set.bind(headers),
    };
    for (const verdict of verdictsOn(c)) verdict.writeHeaders(target);
    written.clear();
    this.replace(response);
  }
}
