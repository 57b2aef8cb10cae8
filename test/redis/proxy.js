// A TCP proxy on loopback, which makes a Redis slow or loses its replies.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { HOST } from './server.js';

/**
 * Commands reach the server at once, and each reply is held for `delayMs`. While `dropsReplies` is set, a reply ends its
 * connection instead: one that merely went missing would pair every later reply with the wrong command. Both can be
 * changed at any time. From `cut` until `mend` nothing listens. Call `stop` at the end.
 */
export async function startProxy(serverPort, delayMs = 0) {
  const sockets = new Set();
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: HOST, port: serverPort, noDelay: true });
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ]) {
      sockets.add(socket);
      socket.on('error', () => other.destroy());
      socket.on('close', () => {
        sockets.delete(socket);
        other.destroy();
      });
    }
    client.pipe(server);
    // A chain, so that a reply cannot overtake one that was given a longer delay.
    let delivered = Promise.resolve();
    server.on('data', (reply) => {
      if (proxy.dropsReplies) return client.destroy();
      const due = new Promise((resolve) => setTimeout(resolve, proxy.delayMs));
      delivered = Promise.all([delivered, due]).then(() => client.write(reply));
    });
  });
  await once(listener.listen(0, HOST), 'listening');
  const { port } = listener.address();
  async function cut() {
    for (const socket of sockets) socket.destroy();
    if (listener.listening) await once(listener.close(), 'close');
  }
  const proxy = {
    port,
    url: `redis://${HOST}:${port}`,
    delayMs,
    dropsReplies: false,
    cut,
    mend: () => once(listener.listen(port, HOST), 'listening'),
    stop: cut,
  };
  return proxy;
}
