import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { get, openConnection, perMinute } from './client.js';
import { serve } from './core.js';
import { FRAMEWORKS, header, type Native, start } from './frameworks.js';
import { hasNginx, startNginx } from './nginx.js';

function blockLoop(ms: number): void {
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < ms * 1000; );
}

/** Lag is measured from the first tick of a timer. */
const firstTick = () => sleep(20);

test.each(FRAMEWORKS)('%s sheds with a 503 while the loop lags, charges nothing, and recovers', async (framework) => {
  const limiter = perMinute(1000);
  const onDenied = vi.fn();
  const skip = (request: Native) => Boolean(header('x-block')(request) && blockLoop(80));
  const app = await start(framework, { rules: [{ limiter }], maxLoopDelay: 50, skip, onDenied });
  await firstTick();
  const { status, headers, body } = await get(app, { 'x-block': '1' });
  expect([status, headers['retry-after'], headers.ratelimit]).toEqual([503, '1', undefined]);
  expect(JSON.parse(body).type).toMatch(/temporary-reduced-capacity/);
  expect([onDenied.mock.calls[0][1].deniedBy, limiter.stats().allowed]).toEqual([['maxLoopDelay'], 0]);
  await vi.waitFor(async () => expect((await get(app)).status).toBe(200), { timeout: 20_000 });
});

describe('as the lag grows', () => {
  test('the lowest priority is shed first, and in the end the highest too', async () => {
    const send = serve({ rules: [], maxLoopDelay: 200, priority: (request: Native) => request.level });
    await firstTick();
    // The lag that the limiter sees is set here, since a busy machine would add to a real one.
    const uptime = vi.spyOn(process, 'uptime');
    await vi.waitFor(() => expect(uptime).toHaveBeenCalled(), { timeout: 20_000 });
    await nextTurn();
    const tickSeconds = uptime.mock.results.at(-1)?.value;
    const answers = [];
    const cpuUsage = vi.spyOn(process, 'cpuUsage').mockReturnValue({ user: 1e12, system: 0 });
    for (const lagMs of [100, 300, 500, 700]) {
      uptime.mockReturnValue(tickSeconds + lagMs / 1000);
      answers.push(Promise.all([-5, 5, 0].map(async (level) => (await send({ level })).status)));
    }
    uptime.mockRestore();
    cpuUsage.mockRestore();
    expect(await Promise.all(answers)).toEqual([
      [200, 200, 200],
      [503, 200, 200],
      [503, 200, 503],
      [503, 503, 503],
    ]);
  });

  test('shadow mode only reports', async () => {
    const onDenied = vi.fn();
    const send = serve({ rules: [], maxLoopDelay: 1, shadow: true, onDenied });
    await firstTick();
    blockLoop(20);
    expect([(await send()).status, onDenied.mock.calls.length]).toEqual([200, 1]);
  });
});

describe('a server of its own', () => {
  async function spinning(how = 'computes') {
    const child = fork(new URL('spinning-server.js', import.meta.url), [how], { execArgv: [] });
    onTestFinished(() => void child.kill('SIGKILL'));
    const [port] = await once(child, 'message');
    await vi.waitUntil(async () => (await get({ port })).status === 200, { timeout: 20_000 });
    return { child, port };
  }

  async function expectShedding(server: { port: number }) {
    const answers = await Promise.all(Array.from({ length: 300 }, () => get(server)));
    const [served, shed] = [200, 503].map((wanted) => answers.filter(({ status }) => status === wanted).length);
    expect([served > 0, served < 200, served + shed]).toEqual([true, true, 300]);
  }

  test.each(['computes', 'blocks'])('sheds a backlog of new connections to a handler that %s', async (how) => {
    await expectShedding(await spinning(how));
  });

  test.skipIf(!hasNginx)('sheds behind nginx', async () => {
    const { port } = await spinning();
    await expectShedding(await startNginx(`location / { proxy_pass http://127.0.0.1:${port}; }`));
  });

  test.each(['idle', 'within a turn'])('sheds nothing for having been paused %s', async (when) => {
    const { child, port } = await spinning();
    const { socket, send } = openConnection({ port });
    await sleep(200);
    if (when === 'idle') child.kill('SIGSTOP');
    else child.send('pause');
    await sleep(400);
    send('/');
    child.kill('SIGCONT');
    expect(`${await once(socket, 'data')}`).toMatch(/^HTTP\/1.1 200/);
  });
});
