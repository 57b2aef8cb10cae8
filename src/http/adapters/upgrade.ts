// A server's 'upgrade' event, which has a bare socket and no response.

import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { clearTimeout, setTimeout } from '../../clock/timers.js';
import { type EndListener, Exchange, inLowerCase, OWN_PROXY_SETTING } from '../exchange.js';
import type { Settings } from '../options.js';
import { PROBLEM_MEDIA_TYPE, problemJson, refusalStatus } from '../response/refusal.js';
import { type Next, runGate } from './middleware.js';
import { isDisconnected, type NodeSocket, offSocketClose, onSocketClose } from './sockets.js';

const LONGEST_UNANSWERED_MS = 30_000;

type UpgradeRequest = Pick<IncomingMessage, 'headers' | 'method' | 'url'>;

class UpgradeExchange extends Exchange<UpgradeRequest> {
  readonly response = undefined;
  readonly socket: Duplex & NodeSocket;
  readonly frameworkAddress = undefined;
  readonly status = undefined;
  readonly proxySetting = OWN_PROXY_SETTING;
  readonly headers = new Map<string, [name: string, value: string]>();

  constructor(settings: Settings, request: UpgradeRequest, socket: Duplex) {
    super(settings, request);
    this.socket = socket;
  }

  get method(): string | undefined {
    return this.request.method;
  }

  get target(): string | undefined {
    return this.request.url;
  }

  get peerAddress(): string | undefined {
    return this.socket.remoteAddress;
  }

  get forwardedFor(): unknown {
    return (this.request.headers as Record<string, unknown>)['x-forwarded-for'];
  }

  get hasClientLeft(): boolean {
    return isDisconnected(this.socket) || this.socket.readableEnded;
  }

  getHeader(name: string): unknown {
    return this.headers.get(name)?.[1];
  }

  setHeader(name: string, value: string): void {
    this.headers.set(inLowerCase(name), [name, value]);
  }

  onClose(listener: () => void): () => void {
    if (this.socket.destroyed) listener();
    else onSocketClose(this.socket, listener);
    return () => offSocketClose(this.socket, listener);
  }

  /** A permit lasts as long as the socket. Nobody reads or closes one that the app never answers, so that is seen to here. */
  watchEnd(listener: EndListener): void {
    const { socket } = this;
    const { bytesWritten } = socket as Socket;
    const isUnanswered = () => (socket as Socket).bytesWritten === bytesWritten;
    // Unread data keeps the socket from telling that its client has gone.
    const timer = setTimeout(() => isUnanswered() && listener.onEnd(undefined), LONGEST_UNANSWERED_MS).unref();
    socket.once('end', () => isUnanswered() && socket.destroy());
    this.onClose(() => {
      clearTimeout(timer);
      listener.onEnd(undefined);
    });
  }

  follow(): void {}
}

async function refuse(exchange: UpgradeExchange): Promise<void> {
  const { socket, headers } = exchange;
  const [status, body] = [refusalStatus(exchange), problemJson(exchange)];
  const fields = [...headers.values(), ['Content-Type', PROBLEM_MEDIA_TYPE], ['Content-Length', body.length]];
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...fields.map((field) => field.join(': '))];
  socket.end(`${head.join('\r\n')}\r\nConnection: close\r\n\r\n${body}`, () => socket.destroy());
}

export function runUpgrade(settings: Settings, request: UpgradeRequest, socket: Duplex, next: Next): void {
  const exchange = new UpgradeExchange(settings, request, socket);
  // Node has stopped looking after this socket: an error would end the process, and a hang-up would leave it half open.
  const destroy = () => socket.destroy();
  socket.on('error', destroy).on('end', destroy);
  runGate(exchange, refuse, (error) => {
    socket.off('end', destroy);
    next(error);
  });
  if (socket.readableEnded) destroy();
}
