import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { LIMITS } from '../../examples/gateway/demo.js';
import { createProxy } from '../../examples/gateway/proxy.js';
import { hasHost } from '../host/machine.js';
import { eventually, get, items } from '../http/client.js';
import { listen } from '../http/frameworks.js';

const MAIN = 'examples/gateway/main.js';
/** It ends when the output has closed, and so only when the workers have ended too. */
const run = (...args: string[]) => promisify(execFile)(process.execPath, args);
const preload = (source: string) => `--import=data:text/javascript,${encodeURIComponent(source)}`;
const poll = <T>(read: () => Promise<T>) => expect.poll(read, { timeout: 20_000, interval: 20 });

function expectExact(stdout: string, rows: number): void {
  expect(stdout).toMatch(/Killed worker-\d in mid-load. It held [1-9]\d* of 32 permits/);
  expect(stdout).toMatch(/global: everyone.* 1000 \/ 560 +1000 +exact/);
  expect(stdout.match(/ exact$/gm)).toHaveLength(rows);
}

test.skipIf(!hasHost)('the run kills one process and then all, and every total is exact', async () => {
  const { stdout, stderr } = await run(MAIN);
  expect(stdout).toMatch(/^Engine: wasm. Worker processes: 2/);
  expect(stdout).toContain('Killed every worker at once');
  expectExact(stdout, 9);
  expect(stdout).toContain('Every limit held, and no count was forgotten.');
  expect(stderr).toBe('');
});

test('without host limiters it says so and runs as threads, and a wrong total fails the run', async () => {
  const noHost = preload("Object.defineProperty(process, 'arch', { value: 'mips' })");
  const oneTooMany = preload(`
    import { isMainThread } from 'node:worker_threads';
    import { LIMITS } from '${new URL('../../examples/gateway/demo.js', import.meta.url)}';
    if (isMainThread) LIMITS.carol--;`);
  const { code, stdout } = await run(noHost, oneTooMany, MAIN).catch((error) => error);
  expect(stdout).toMatch(/^Running as threads instead: .*64-bit Linux.*\nEngine: wasm. Worker threads: 2/);
  expect(stdout).toMatch(/pro plan: carol.* 250 \/ 110 +249 +WRONG/);
  expectExact(stdout, 8);
  expect(code).toBe(1);
});

async function serve(...flags: string[]) {
  const child = spawn(process.execPath, [MAIN, '--serve', ...flags], { stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const stop = () => {
    child.kill('SIGTERM');
    return closed;
  };
  onTestFinished(async () => void (await stop()));
  let printed = '';
  child.stdout.on('data', (chunk) => {
    printed += chunk;
  });
  await eventually(() => printed.includes('Ctrl-C'), true);
  const [gateway, admin] = [...printed.matchAll(/curl .*:(\d+)\//g)].map(([, port]) => ({ port: Number(port) }));
  async function metric(series: string): Promise<number> {
    const { body } = await get(admin, {}, '/metrics');
    return Number(
      body
        .replace(/,scope="\w+"/g, '')
        .split(`\n${series} `)[1]
        ?.split('\n')[0],
    );
  }
  return {
    gateway,
    printed,
    stop,
    metric,
    permitsHeld: () => metric('weirgate_permits_in_flight{limiter="in-flight"}'),
  };
}

function sendRaw({ port }: { port: number }, address: string, path: string, count = 1) {
  const socket = connect(port, '127.0.0.1').pause();
  onTestFinished(() => void socket.destroy());
  socket.write(`GET ${path} HTTP/1.1\r\nHost: gateway\r\nX-Forwarded-For: ${address}\r\n\r\n`.repeat(count));
  return socket;
}

test.each([[[]], [['--threads']]])('--serve %j proxies, settles, reports metrics, and drains', async (flags) => {
  const { gateway, printed, stop, permitsHeld } = await serve(...flags);
  const asAlice = async () => {
    const { headers, body } = await get(gateway, { 'x-api-key': 'alice' });
    expect(body).toMatch(/^Hello from the upstream, via 1.1 worker-\d/);
    return Object.fromEntries(items(headers.ratelimit));
  };
  await poll(asAlice).toMatchObject({ requests: { r: 99 }, tokens: { r: 19_500 }, monthly: { r: 9999 } });
  await poll(permitsHeld).toBe(0);
  await poll(asAlice).toMatchObject({ requests: { r: 98 }, tokens: { r: 19_400 }, calls: { r: 5 } });
  await poll(permitsHeld).toBe(0);

  const directory = /weirgate --host gateway --directory (\S+) top requests/.exec(printed)?.[1] ?? '';
  expect(existsSync(directory)).toBe(hasHost && flags.length === 0);
  const slow = get(gateway, {}, '/slow');
  await poll(permitsHeld).toBe(1);
  expect(await stop()).toEqual([0, null]);
  expect((await slow).status).toBe(200);
  expect(existsSync(directory)).toBe(false);
});

test('a client that pipelines and never reads holds only its own share of the permits', async () => {
  const { gateway, metric, permitsHeld } = await serve();
  const socket = sendRaw(gateway, '192.0.2.1', '/large', 2 * LIMITS.inFlight);
  await poll(() => metric('weirgate_decisions_total{limiter="per-ip-in-flight",result="denied"}')).toBeGreaterThan(0);
  expect(await permitsHeld()).toBe(LIMITS.perIpInFlight);
  await poll(async () => (await get(gateway)).status).toBe(200);
  socket.destroy();
  await poll(permitsHeld).toBe(0);
});

test('clients that hang up put no more work on the upstream than the limit', async () => {
  const { gateway, permitsHeld } = await serve();
  // Each worker learns how long an answer can take.
  await Promise.all(Array.from({ length: 6 }, () => get(gateway, {}, '/slow')));
  for (let wave = 0; wave < 3; wave++) {
    const addresses = Array.from({ length: LIMITS.inFlight }, (_, index) => `10.0.${wave}.${index}`);
    const sockets = addresses.map((address) => sendRaw(gateway, address, '/slow'));
    await poll(permitsHeld).toBeGreaterThan(0);
    await get(gateway);
    for (const socket of sockets) socket.destroy();
  }
  await poll(permitsHeld).toBe(0);
  await poll(async () => Number((await get(gateway, {}, '/busiest')).body)).toBeLessThanOrEqual(LIMITS.inFlight);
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
