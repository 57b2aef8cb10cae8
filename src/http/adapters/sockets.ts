// Node's sockets, as far as the end of a request needs them.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import { setImmediate } from '../../clock/timers.js';

/** Under HTTP/2 it stands for the request's own stream. */
export interface NodeSocket extends EventEmitter {
  readonly destroyed: boolean;
  readonly remoteAddress?: string | undefined;
  readonly localAddress?: string | undefined;
}

/** A connection that was reset has lost its peer's address before Node hears of it. A Unix socket has neither. */
export function isDisconnected(socket: NodeSocket): boolean {
  return socket.destroyed || (socket.remoteAddress === undefined && socket.localAddress !== undefined);
}

/** Lets `write` run, and sends what it wrote two turns later: one for a command to be made, one for a client to send it. */
export function holdingBack<T>(socket: Socket, write: () => T): T {
  const { uncork, destroy } = socket;
  const send = () => {
    if (socket.uncork === uncork) return;
    Object.assign(socket, { uncork, destroy });
    while (socket.writableCorked > 0) socket.uncork();
  };
  socket.cork();
  // Ending a response uncorks its socket, however often that was corked.
  socket.uncork = () => {};
  socket.destroy = (error) => {
    send();
    return socket.destroy(error);
  };
  setImmediate(() => setImmediate(send));
  return write();
}

/** An array on the socket itself. A Set in a WeakMap costs each request a new table, and slows every collection. */
const CLOSE_LISTENERS = Symbol('weirgate.closeListeners');
type Watched = EventEmitter & { [CLOSE_LISTENERS]?: (() => void)[] };

/** One listener a socket, however many requests it carries. */
export function onSocketClose(socket: Watched, listener: () => void): void {
  if (socket[CLOSE_LISTENERS] === undefined) {
    socket[CLOSE_LISTENERS] = [listener];
    socket.once('close', callCloseListeners);
  } else socket[CLOSE_LISTENERS].push(listener);
}

function callCloseListeners(this: Watched): void {
  for (const listener of this[CLOSE_LISTENERS]?.splice(0) ?? []) listener();
}

export function offSocketClose(socket: Watched, listener: () => void): void {
  const listeners = socket[CLOSE_LISTENERS] ?? [];
  const index = listeners.indexOf(listener);
  if (index < 0) return;
  listeners[index] = listeners[listeners.length - 1];
  listeners.pop();
}
