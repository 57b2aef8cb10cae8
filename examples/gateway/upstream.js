// The mock service behind the gateway. It answers at once, `/slow` after two seconds, and `/hold` when told to.
import { createServer } from 'node:http';

const SLOW_MS = 2000;

export function createUpstream() {
  /** The requests to `/hold` that are still open: `{ worker, answer }`. */
  const held = new Set();
  const upstream = { held, served: 0 };

  upstream.server = createServer((request, response) => {
    upstream.served++;
    const answer = () => response.end(`Hello from the upstream, via ${request.headers.via}\n`);
    if (request.url === '/slow') setTimeout(answer, SLOW_MS).unref();
    else if (request.url === '/hold') {
      const hold = { worker: request.headers.via?.split(' ').at(-1), answer };
      held.add(hold);
      response.on('close', () => held.delete(hold));
    } else answer();
  });
  return upstream;
}
