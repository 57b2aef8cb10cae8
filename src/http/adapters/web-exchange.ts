// A request on a server that shows only a Request and a Response.
import { nextTurn } from '../../clock/timers.js';
import { type EndListener, Exchange, OWN_PROXY_SETTING } from '../exchange.js';
import { canBeCopied, getOwnHeader, noteOwnHeader } from './web-headers.js';

/** A body this small counts as sent even if nobody reads it, as it would in a socket's buffer. */
const READ_AHEAD_BYTES = 65_536;

/** What a server gives its handler beside the request: @hono/node-server, Deno or Bun. */
export interface ServerInfo {
  readonly incoming?: { socket?: { remoteAddress?: string | undefined } };
  readonly remoteAddr?: { hostname?: string };
  readonly server?: ServerInfo;
  requestIP?(request: Request): { address: string } | null;
}

/** Gives the same response, whose body calls back when it ends or is dropped. */
async function watchingBody(response: Response, onEnd: () => void): Promise<Response> {
  // Servers take text too.
  const readAhead = {
    highWaterMark: READ_AHEAD_BYTES,
    size: (chunk: Uint8Array) => chunk?.byteLength ?? chunk?.length ?? 1,
  };
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>({}, undefined, readAhead);
  // An error reaches the reader through the stream. The turn lets a body that is ready end before it is returned.
  await Promise.race([response.body?.pipeTo(writable).then(onEnd, onEnd), nextTurn()]);
  return new Response(readable, response);
}

export abstract class WebExchange<Given extends object> extends Exchange<Given> {
  readonly socket = undefined;
  readonly frameworkAddress = undefined;
  readonly proxySetting = OWN_PROXY_SETTING;
  response: Response | undefined;
  status: number | undefined;
  #listener: EndListener | undefined;

  protected abstract get raw(): Request;
  protected abstract get serverInfo(): ServerInfo | undefined;

  get method(): string {
    return this.raw.method;
  }

  get target(): string {
    return this.raw.url;
  }

  get peerAddress(): string | undefined {
    const info = this.serverInfo;
    const ofBun = () => (info?.server ?? info)?.requestIP?.(this.raw)?.address;
    return info?.incoming?.socket?.remoteAddress ?? info?.remoteAddr?.hostname ?? ofBun();
  }

  get forwardedFor(): unknown {
    return this.raw.headers.get('x-forwarded-for') ?? undefined;
  }

  get hasClientLeft(): boolean {
    return this.raw.signal.aborted;
  }

  getHeader(name: string): unknown {
    return getOwnHeader(this.request, name);
  }

  setHeader(name: string, value: string): void {
    noteOwnHeader(this.request, name, value);
  }

  onClose(listener: () => void): () => void {
    const { signal } = this.raw;
    if (signal.aborted) listener();
    else signal.addEventListener('abort', listener, { once: true });
    return () => signal.removeEventListener('abort', listener);
  }

  watchEnd(listener: EndListener): void {
    this.#listener = listener;
  }

  follow(): void {}

  /** Gives the handler's response, or in its place one that tells when its body has ended. */
  async answerBy(handle: () => Response | undefined | Promise<Response | undefined>): Promise<Response | undefined> {
    const listener = this.#listener;
    if (listener === undefined) return handle();
    const unwatch = this.onClose(() => (this.response ? listener.onEnd(this.status) : listener.onClientLeft()));
    const end = () => {
      unwatch();
      listener.onEnd(this.status);
    };
    try {
      this.response = await handle();
      this.status = this.response?.status;
    } catch (error) {
      // As the server will answer.
      this.response = new Response(null, { status: 500 });
      this.status = 500;
      end();
      throw error;
    }
    // A server drops the body of an answer to HEAD, neither read nor cancelled.
    if (this.response?.body && canBeCopied(this.response) && this.raw.method !== 'HEAD' && !this.hasClientLeft)
      return watchingBody(this.response, end);
    end();
    return this.response;
  }
}
