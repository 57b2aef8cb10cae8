// Serves a limited handler on Bun or Deno, calls it through `limitedFetch`, and prints what came back.
import { concurrency, fixedWindow } from 'weirgate';
import { limitedFetch, withRateLimit } from 'weirgate/fetch';

const [perIp, open, calls] = [
  fixedWindow({ name: 'ip', limit: 2, window: '1h' }),
  concurrency({ limit: 1 }),
  concurrency({ limit: 1 }),
];
const rules = [{ limiter: perIp }, { limiter: open, key: 'all' }];
const handler = withRateLimit({ rules }, async (request) => new Response(await request.text()));
const where = { hostname: '127.0.0.1', port: 0 };
const server = globalThis.Bun?.serve({ ...where, fetch: handler }) ?? Deno.serve({ ...where, onListen() {} }, handler);
const url = `http://127.0.0.1:${server.port ?? server.addr.port}/`;

const send = limitedFetch({ rules: [{ limiter: calls }], maxPause: 0, retries: 0 });
const answers = [];
for (const input of [[url, { method: 'POST', body: 'a' }], [new Request(url, { method: 'POST', body: 'b' })], [url]]) {
  const response = await send(...input);
  const body = await response.text();
  answers.push(
    [response.status, response.url === url, /r=\d/.exec(response.headers.get('ratelimit'))[0], body[0]].join(' '),
  );
}
console.log(`${answers} ${perIp.peek('<ip:127.0.0.1>').remaining}`);
process.exit();
