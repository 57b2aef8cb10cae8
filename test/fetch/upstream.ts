import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { concurrency, tokenBucket } from 'weirgate';
import { listen } from '../http/frameworks.js';

export type Seen = { atMs: number; request: IncomingMessage; body: string };

/** A server on loopback. `answer` gets the number of the request, from 1, and by default it ends with 'ok'. */
export async function upstream(answer?: (response: ServerResponse, number: number, seen: Seen) => unknown) {
  const seen: Seen[] = [];
  const server = createServer(async (request, response) => {
    const each = { atMs: performance.now(), request, body: '' };
    const number = seen.push(each);
    each.body = `${await buffer(request).catch(() => '')}`;
    if (answer === undefined) response.end('ok');
    else answer(response, number, each);
  });
  return { url: `http://127.0.0.1:${await listen(server)}`, seen };
}

/** Gives these headers and this status to the first request only. */
export function once(status: number, headers: object | (() => object) = {}) {
  return upstream((response, number) => {
    const own = typeof headers === 'function' ? headers() : headers;
    if (number === 1) response.writeHead(status, own as never).end('first');
    else response.end('ok');
  });
}

export const roomy = () => tokenBucket({ name: 'roomy', limit: 1000, window: '1s', maxKeys: 10 });
export const permits = (limit = 1) => concurrency({ limit, maxKeys: 10 });
