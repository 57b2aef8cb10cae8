// Three small sites on loopback, each on a port of its own. They note how they are treated.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

export const PAUSE_SECONDS = 1;

/** Page `n` links to pages `4n + 1` to `4n + 4`, and back to the first. */
function render(page, pageCount) {
  const children = [1, 2, 3, 4].map((step) => 4 * page + step).filter((child) => child < pageCount);
  return [0, ...children].map((target) => `<a href="/${target}">Page ${target}</a>`).join('\n');
}

async function startSite({ name, pageCount, answerMs, refusesFirstRequest = false }) {
  const site = { name, pageCount, refusesFirstRequest, arrivalsMs: [], pagesServed: 0, mostAtOnce: 0 };
  let atOnce = 0;
  const server = createServer(async (request, response) => {
    site.arrivalsMs.push(performance.now());
    if (refusesFirstRequest && site.arrivalsMs.length === 1) {
      response.writeHead(429, { 'Retry-After': PAUSE_SECONDS }).end();
      return;
    }
    site.mostAtOnce = Math.max(site.mostAtOnce, ++atOnce);
    await sleep(answerMs);
    atOnce--;
    site.pagesServed++;
    response.setHeader('Content-Type', 'text/html');
    response.end(render(Number(request.url.slice(1)), pageCount));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(site, { firstPage: `http://127.0.0.1:${server.address().port}/0`, server });
}

export function startSites() {
  return Promise.all([
    startSite({ name: 'news', pageCount: 21, answerMs: 5 }),
    startSite({ name: 'busy shop', pageCount: 13, answerMs: 5, refusesFirstRequest: true }),
    startSite({ name: 'slow archive', pageCount: 9, answerMs: 300 }),
  ]);
}
