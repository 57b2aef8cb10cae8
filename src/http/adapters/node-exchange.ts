import type { EventEmitter } from 'node:events';
import { Socket } from 'node:net';
import type { ProxySetting } from '../addresses/finder.js';
import { type EndListener, Exchange, type HeaderTarget, OWN_PROXY_SETTING } from '../exchange.js';
import type { Settings } from '../options.js';
import { holdingBack, isDisconnected, type NodeSocket, offSocketClose, onSocketClose } from './sockets.js';

export interface NodeRequest {
  readonly headers: object;
  readonly method?: string | undefined;
  readonly url?: string | undefined;
  /** Express's. */
  readonly app?: { get?(setting: string): unknown };
  /** Null once the request's body has been abandoned half-read. `client` stays. */
  readonly socket: NodeSocket | null;
  readonly client?: NodeSocket;
}

export interface NodeResponse extends EventEmitter, HeaderTarget {
  readonly statusCode: number;
  readonly headersSent: boolean;
  readonly writableEnded: boolean;
  /** Null until it is this response's turn on the connection. */
  readonly socket?: unknown;
  /** Under HTTP/2. */
  readonly stream?: NodeSocket;
  end(): unknown;
  destroy(): unknown;
}

/** On a Node server. The request and the response are the framework's, and may wrap Node's own. */
export class NodeExchange<Request extends object = object, Response = unknown> extends Exchange<Request> {
  readonly socket: NodeSocket | undefined;
  protected readonly incoming: NodeRequest;
  protected readonly outgoing: NodeResponse;
  readonly #response: Response;
  #isPiped = false;
  #hasSourceEnded = false;
  protected listener: EndListener | undefined;
  #handling: PromiseLike<unknown> | undefined;
  #hasClosed = false;

  constructor(settings: Settings, request: Request, response: Response, incoming: NodeRequest, outgoing: NodeResponse) {
    super(settings, request);
    this.#response = response;
    this.incoming = incoming;
    this.outgoing = outgoing;
    this.socket = incoming.socket ?? incoming.client;
  }

  get response(): Response {
    return this.#response;
  }

  get method(): string | undefined {
    return this.incoming.method;
  }

  /** A mounted app sees only its own part of `url`. */
  get target(): string | undefined {
    return (this.request as { originalUrl?: string }).originalUrl ?? this.incoming.url;
  }

  get peerAddress(): string | undefined {
    return this.socket?.remoteAddress;
  }

  get frameworkAddress(): string | undefined {
    const { incoming, request, socket } = this;
    if (incoming.socket !== null) return (request as { ip?: string }).ip;
    // Every framework's `ip` reads the socket, so it is put back for that moment.
    Object.assign(incoming, { socket });
    try {
      return socket && (request as { ip?: string }).ip;
    } finally {
      Object.assign(incoming, { socket: null });
    }
  }

  get forwardedFor(): unknown {
    return (this.incoming.headers as Record<string, unknown>)['x-forwarded-for'];
  }

  get proxySetting(): ProxySetting | undefined {
    const setting = this.incoming.app?.get?.('trust proxy');
    if (setting === undefined) return OWN_PROXY_SETTING;
    return typeof setting === 'boolean' ? { name: "Express's 'trust proxy'", trustsAll: setting } : undefined;
  }

  get hasClientLeft(): boolean {
    return this.socket !== undefined && isDisconnected(this.socket);
  }

  get status(): number | undefined {
    const { outgoing } = this;
    return outgoing.headersSent || outgoing.writableEnded || this.#isPiped ? outgoing.statusCode : undefined;
  }

  getHeader(name: string): unknown {
    return this.outgoing.getHeader(name);
  }

  setHeader(name: string, value: string): void {
    this.outgoing.setHeader(name, value);
  }

  /** The socket is watched too: a pipelined response that still waits for its turn hears nothing when it closes. */
  onClose(listener: () => void): () => void {
    const { outgoing } = this;
    const socket = outgoing.stream ?? this.socket;
    if (socket?.destroyed || outgoing.writableEnded) {
      listener();
      return () => {};
    }
    let isWatching = true;
    const stop = () => {
      isWatching = false;
      if (socket) offSocketClose(socket, close);
      outgoing.off('finish', close).off('close', close);
    };
    const close = () => {
      if (!isWatching) return;
      stop();
      listener();
    };
    if (socket) onSocketClose(socket, close);
    outgoing.on('finish', close).on('close', close);
    return stop;
  }

  /** A response whose client has left emits nothing when it is ended, so the calls themselves are watched. */
  watchEnd(listener: EndListener): void {
    const { outgoing } = this;
    const socket = outgoing.stream ?? this.socket;
    this.listener = listener;
    if (outgoing.writableEnded) return void listener.onEnd(this.status);
    const { end, destroy } = outgoing;
    const onClose = () => this.#onClosed();
    const onEnd = (status: number | undefined) => {
      if (socket) offSocketClose(socket, onClose);
      return listener.onEnd(status);
    };
    outgoing.end = (...parameters: unknown[]) => {
      const ownSocket = onEnd(outgoing.statusCode) && outgoing.stream === undefined && outgoing.socket;
      if (ownSocket instanceof Socket) return holdingBack(ownSocket, () => end.apply(outgoing, parameters as []));
      return end.apply(outgoing, parameters as []);
    };
    outgoing.destroy = (...parameters: unknown[]) => {
      // Newer Nodes destroy a pipelined response that still waits for its turn, while its handler works on.
      const isNodesOwn = outgoing.socket === null && (parameters[0] as { code?: unknown })?.code === 'ECONNRESET';
      if (!isNodesOwn) onEnd(this.status);
      return destroy.apply(outgoing, parameters as []);
    };
    // Earlier middleware can end it by a method of its own. A pipe breaks when the client leaves, and never calls `end`.
    outgoing.on('finish', () => this.#hasClosed || socket?.destroyed || onEnd(outgoing.statusCode));
    outgoing.on('pipe', (source) => this.#onPipe(source));
    if (socket?.destroyed) onClose();
    else if (socket) onSocketClose(socket, onClose);
  }

  #onPipe(source: EventEmitter & { writableEnded?: boolean; destroyed?: boolean }): void {
    this.#isPiped = true;
    const onSourceEnd = () => {
      this.#hasSourceEnded = true;
      if (this.#hasClosed) this.#onClosed();
    };
    if (source.writableEnded || source.destroyed) onSourceEnd();
    else source.once('finish', onSourceEnd).once('close', onSourceEnd);
  }

  #onClosed(): void {
    this.#hasClosed = true;
    if (this.#hasSourceEnded) return void this.listener?.onEnd(this.outgoing.statusCode);
    this.listener?.onClientLeft();
    this.watchHandling();
  }

  /** Takes what the handler returned. Once the client has left, the settling of a promise is the handler's end. */
  follow(handling: unknown): void {
    if (this.listener === undefined || typeof (handling as PromiseLike<unknown>)?.then !== 'function') return;
    this.#handling = handling as PromiseLike<unknown>;
    if (this.#hasClosed) this.watchHandling();
  }

  /** Called once the client has left. */
  protected watchHandling(): void {
    this.#handling?.then(
      () => this.endsItself || this.listener?.onEnd(this.statusOnReturn),
      (error) => this.listener?.onEnd(this.status ?? (Number(error?.status ?? error?.statusCode) || 500)),
    );
  }

  /** The handler has said that it will end the response after it has returned. */
  protected get endsItself(): boolean {
    return false;
  }

  protected get statusOnReturn(): number | undefined {
    return this.status;
  }
}
