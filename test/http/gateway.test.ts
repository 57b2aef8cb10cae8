import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createProxy } from '../../examples/gateway/proxy.js';
import { eventually, get, items } from './client.js';
import { listen } from './frameworks.js';

const MAIN = 'examples/gateway/main.js';
const run = (...args: string[]) => promisify(execFile)(process.execPath, args);

test('the run kills a worker, and every total is exact', async () => {
  const { stdout } = await run(MAIN);
  expect(stdout).toMatch(/^Engine: wasm/);
  expect(stdout).toMatch(/Killed worker-\d in mid-load. It held [1-9]\d* of 32 permits/);
  expect(stdout).toMatch(/global: everyone.* 1000 \/ 520 +1000 +exact/);
  expect(stdout.match(/ exact$/gm)).toHaveLength(6);
});

test('the run fails if a total is wrong', async () => {
  const limits = new URL('../../examples/gateway/limits.js', import.meta.url);
  const oneTooMany = `import { plans } from '${limits}'; plans.pro.update({ limit: 251 });`;
  await expect(run('--import', `data:text/javascript,${encodeURIComponent(oneTooMany)}`, MAIN)).rejects.toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/pro plan: carol.* 251 \/ 109 +250 +WRONG/),
  });
});

test('--serve proxies, reports metrics, and drains on SIGTERM', async () => {
  const child = spawn(process.execPath, [MAIN, '--serve'], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  let printed = '';
  child.stdout.on('data', (chunk) => {
    printed += chunk;
  });
  await eventually(() => printed.includes('Ctrl-C'), true);
  const [gateway, admin] = [...printed.matchAll(/curl .*:(\d+)\//g)].map(([, port]) => ({ port: Number(port) }));

  const { headers, body } = await get(gateway, { 'x-api-key': 'alice' });
  expect(body).toMatch(/^Hello from the upstream, via 1.1 worker-\d/);
  expect(items(headers.ratelimit).map(([name]) => name)).toEqual(['per-ip', 'free', 'global', 'in-flight']);

  const slow = get(gateway, {}, '/slow');
  await vi.waitFor(async () => {
    const metrics = (await get(admin, {}, '/metrics')).body;
    expect(metrics).toContain('gateway_decisions_total{limiter="global",result="allowed"} 2');
  }, 20_000);
  const exit = once(child, 'exit');
  child.kill('SIGTERM');
  expect((await slow).status).toBe(200);
  expect(await exit).toEqual([0, null]);
});

test('the proxy passes bodies on with their framing, drops hop-by-hop headers, and answers 502', async () => {
  const upstream = createServer(async (incoming, response) => {
    response.end(`${await text(incoming)} ${incoming.headers['x-hop']} ${incoming.headers['x-forwarded-for']}`);
  });
  const port = await listen(createServer(createProxy({ host: '127.0.0.1', port: await listen(upstream) }, 'test')));
  for (const framing of [{ 'transfer-encoding': 'chunked' }, { 'content-length': '4' }]) {
    const headers = { ...framing, connection: 'x-hop, content-length', 'x-hop': '1' };
    const [response] = await once(request({ host: '127.0.0.1', port, headers }).end('body'), 'response');
    expect(await text(response)).toBe('body undefined 127.0.0.1');
  }
  upstream.removeAllListeners('request').on('request', (incoming) => incoming.destroy());
  expect((await get({ port })).status).toBe(502);
});
