// A Hono request, on @hono/node-server or on a server that shows only a Request and a Response.
import type { Context, Next } from 'hono';
import { nextTurn } from '../../clock/timers.js';
import { type EndListener, Exchange, OWN_PROXY_SETTING } from '../exchange.js';
import type { Settings } from '../options.js';
import { getOwnHeader, replaceResponse, setOwnHeader } from './hono-headers.js';
import { NodeExchange } from './node-exchange.js';

/** A body this small counts as sent even if nobody reads it, as it would in a socket's buffer. */
const READ_AHEAD_BYTES = 65_536;

export type HonoExchange = Exchange<Context> & { runHandler(next: Next): Promise<void> };

/** Gives the same response, whose body calls back when it ends or is dropped. */
async function watchingBody(response: Response, onEnd: () => void): Promise<Response> {
  const readAhead = new ByteLengthQueuingStrategy({ highWaterMark: READ_AHEAD_BYTES });
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>({}, undefined, readAhead);
  // An error reaches the reader through the stream. The turn lets a body that is ready end before it is returned.
  await Promise.race([response.body?.pipeTo(writable).then(onEnd, onEnd), nextTurn()]);
  return new Response(readable, response);
}

class OnNodeServer extends NodeExchange<Context> {
  override get response(): Response {
    return this.request.res;
  }

  override get frameworkAddress(): undefined {
    return undefined;
  }

  protected override get statusOnReturn(): number {
    return this.status ?? this.request.res.status;
  }

  override getHeader(name: string): unknown {
    return getOwnHeader(this.request, name);
  }

  override setHeader(name: string, value: string): void {
    setOwnHeader(this.request, name, value);
  }

  runHandler(next: Next): Promise<void> {
    const handling = next();
    this.follow(handling);
    return handling;
  }
}

class OnAnyServer extends Exchange<Context> {
  readonly socket = undefined;
  readonly frameworkAddress = undefined;
  readonly proxySetting = OWN_PROXY_SETTING;
  #listener: EndListener | undefined;
  #hasReturned = false;

  get response(): Response {
    return this.request.res;
  }

  /** Deno's server and Bun's tell it in `c.env`. */
  get peerAddress(): string | undefined {
    const { env, req } = this.request;
    const socket = env?.incoming?.socket;
    return socket?.remoteAddress ?? env?.remoteAddr?.hostname ?? (env?.server ?? env)?.requestIP?.(req.raw)?.address;
  }

  get forwardedFor(): unknown {
    return this.request.req.header('x-forwarded-for');
  }

  get hasClientLeft(): boolean {
    return this.request.req.raw.signal.aborted;
  }

  get status(): number | undefined {
    return this.#hasReturned ? this.request.res.status : undefined;
  }

  getHeader(name: string): unknown {
    return getOwnHeader(this.request, name);
  }

  setHeader(name: string, value: string): void {
    setOwnHeader(this.request, name, value);
  }

  onClose(listener: () => void): () => void {
    const { signal } = this.request.req.raw;
    if (signal.aborted) listener();
    else signal.addEventListener('abort', listener, { once: true });
    return () => signal.removeEventListener('abort', listener);
  }

  watchEnd(listener: EndListener): void {
    this.#listener = listener;
  }

  follow(): void {}

  async runHandler(next: Next): Promise<void> {
    const [c, listener] = [this.request, this.#listener];
    if (listener === undefined) return next();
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
    if (hasBody) replaceResponse(c, await watchingBody(c.res, end));
  }
}

export function exchangeOf(settings: Settings, c: Context): HonoExchange {
  // What @hono/node-server puts in `c.env`.
  const { incoming, outgoing } = c.env?.server?.incoming ? c.env.server : (c.env ?? {});
  return incoming && outgoing
    ? new OnNodeServer(settings, c, undefined, incoming, outgoing)
    : new OnAnyServer(settings, c);
}
