// A Hono request, on @hono/node-server or on a server that shows only a Request and a Response.
import type { Context, Next } from 'hono';
import { type Exchange, inLowerCase } from '../exchange.js';
import type { Settings } from '../options.js';
import { NodeExchange } from './node-exchange.js';
import { type ServerInfo, WebExchange } from './web-exchange.js';
import { getOwnHeader, noteOwnHeader } from './web-headers.js';

export type HonoExchange = Exchange<Context> & { runHandler(next: Next): Promise<void> };

/** Reading it back from Hono would make a Response, so it is noted too. */
function setOwnHeader(c: Context, name: string, value: string): void {
  noteOwnHeader(c, name, value);
  c.header(inLowerCase(name), value);
}

/** Older versions of Hono change the response that they replace, which fails on one from `fetch`. */
export function replaceResponse(c: Context, response: Response | undefined): void {
  if (response === undefined || response === c.res) return;
  c.res = undefined;
  c.res = response;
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

class OnAnyServer extends WebExchange<Context> {
  protected get raw(): Request {
    return this.request.req.raw;
  }

  protected get serverInfo(): ServerInfo | undefined {
    return this.request.env;
  }

  override setHeader(name: string, value: string): void {
    setOwnHeader(this.request, name, value);
  }

  async runHandler(next: Next): Promise<void> {
    const c = this.request;
    replaceResponse(c, await this.answerBy(() => next().then(() => (c.finalized ? c.res : undefined))));
  }
}

export function exchangeOf(settings: Settings, c: Context): HonoExchange {
  // What @hono/node-server puts in `c.env`.
  const { incoming, outgoing } = c.env?.server?.incoming ? c.env.server : (c.env ?? {});
  return incoming && outgoing
    ? new OnNodeServer(settings, c, undefined, incoming, outgoing)
    : new OnAnyServer(settings, c);
}
