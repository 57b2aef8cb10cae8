// What happens when a request ends: by its response, or by its client leaving first.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { concurrency, manualClock, tokenBucket } from 'weirgate';
import { clientKey, grantOf } from 'weirgate/http';
import { eventually, get, openConnection, perMinute, statuses, warningCodes } from './client.js';
import { type App, FRAMEWORKS, type Native, start } from './frameworks.js';

const key = () => 'k';

/** Leaves once the request has reached the handler, and waits until the server knows. */
async function hangUp(app: App, path = '/work'): Promise<void> {
  const { handled, closedConnections } = app;
  const { socket, send } = openConnection(app);
  send(path);
  await eventually(() => app.handled, handled + 1);
  socket.destroy();
  await eventually(() => app.closedConnections, closedConnections + 1);
}

describe.each(FRAMEWORKS)('%s', (framework) => {
  test.each(['destroy', 'resetAndDestroy'] as const)('a blocked client gains nothing by an early %s', async (leave) => {
    const limiter = perMinute(5);
    limiter.block(clientKey('127.0.0.1'), '1h');
    const app = await start(framework, { rules: [{ limiter }] });
    const late = openConnection(app);
    late.send('/late');
    await eventually(() => app.waiting, 1);
    late.socket[leave]();
    // This one is gone before the server has read its request.
    const { socket } = openConnection(app);
    socket.write('GET / HTTP/1.1\r\nHost: test\r\n\r\n', () => socket[leave]());
    await eventually(() => [app.closedConnections, app.waiting].join(), '2,0');
    expect([app.handled, limiter.stats().allowed]).toEqual([0, 0]);
  });

  test('a client that leaves during an async callback uses nothing', async () => {
    const limiter = perMinute(5);
    const found: Native[] = [];
    const app = await start(framework, { rules: [{ limiter, key: () => new Promise((give) => found.push(give)) }] });
    const { socket, send } = openConnection(app);
    send('/');
    await eventually(() => found.length, 1);
    socket.destroy();
    await eventually(() => app.closedConnections, 1);
    found[0]('k');
    await sleep(5);
    expect([app.handled, limiter.stats().allowed]).toEqual([0, 0]);
  });

  describe('holdAfterClose', () => {
    async function serve(holdAfterClose: string | undefined) {
      const limiter = concurrency({ limit: 2, maxKeys: 1 });
      return { limiter, app: await start(framework, { rules: [{ limiter, key }], holdAfterClose }) };
    }

    test('the handlers of clients that have left still count, until they end', async () => {
      const { app, limiter } = await serve('1h');
      await hangUp(app);
      await hangUp(app);
      expect([(await get(app)).status, limiter.inFlight('k')]).toEqual([503, 2]);
      app.working[0]();
      await eventually(() => limiter.inFlight('k'), 1);
      expect((await get(app)).status).toBe(200);
      await eventually(() => limiter.inFlight('k'), 1);
    });

    test('so do those of pipelined requests', async () => {
      const { app, limiter } = await serve('1h');
      const { socket, send } = openConnection(app);
      send('/work', 2);
      await eventually(() => app.handled, 2);
      socket.destroy();
      await eventually(() => app.closedConnections, 1);
      expect(limiter.inFlight('k')).toBe(2);
      for (const end of app.working) end();
      await eventually(() => limiter.inFlight('k'), 0);
    });

    test('a client that leaves while a later middleware holds it starts no handler, and keeps no permit', async () => {
      const [outer, inner] = [1, 1].map((limit) => concurrency({ limit, maxKeys: 1 }));
      inner.tryAcquire('k');
      const app = await start(framework, [
        { rules: [{ limiter: outer, key }], holdAfterClose: '1h' },
        { rules: [{ limiter: inner, key }], wait: '1h' },
      ]);
      const { socket, send } = openConnection(app);
      send('/');
      await eventually(() => outer.inFlight('k'), 1);
      socket.destroy();
      await eventually(() => outer.inFlight('k'), 0);
      expect(app.handled).toBe(0);
    });

    test('a body that was streaming counts no longer than its source', async () => {
      const { app, limiter } = await serve('1h');
      await hangUp(app, '/hold');
      app.holds[0].end();
      await eventually(() => limiter.inFlight('k'), 0);
    });

    test.each(['20ms', undefined])('with %s, a handler that never ends loses its permit', async (hold) => {
      const { app, limiter } = await serve(hold);
      await hangUp(app);
      await eventually(() => limiter.inFlight('k'), 0);
    });
  });

  test('a limit for each client keeps one that never reads from holding every permit', async () => {
    const [perClient, total] = [2, 5].map((limit) => concurrency({ limit, maxKeys: 10 }));
    const rules = [
      { limiter: perClient, key: (_: Native, client: string) => client },
      { limiter: total, key },
    ];
    const app = await start(framework, { rules, trustProxy: 1, wait: '1h' });
    const { socket, send } = openConnection(app);
    socket.pause();
    send('/hold', 30, 'X-Forwarded-For: 192.0.2.1\r\n');
    await eventually(() => app.handled, 2);
    expect([await statuses(app, 3), app.handled]).toEqual([[200, 200, 200], 5]);
  });

  describe('settle', () => {
    const failuresOnly = (_request: Native, _response: Native, status: number) => (status >= 400 ? 1 : 0);

    test('counts only failures', async () => {
      const limiter = perMinute(1);
      const app = await start(framework, { rules: [{ limiter, key, settle: failuresOnly }] });
      expect((await get(app)).status).toBe(200);
      await eventually(() => limiter.peek('k').remaining, 1);
      const failing = get(app, {}, '/work');
      await eventually(() => app.working.length, 1);
      app.working[0](401);
      expect([(await failing).status, (await get(app)).status]).toEqual([401, 429]);
    });

    test.each([
      [401, 8],
      [200, 9],
    ])('a client that hangs up is settled by what its handler then answers: %i', async (status, remaining) => {
      const limiter = perMinute(9);
      const settle = vi.fn(failuresOnly);
      const app = await start(framework, { rules: [{ limiter, key, cost: 3, settle }] });
      await hangUp(app);
      expect(settle).not.toHaveBeenCalled();
      app.working[0](status);
      await eventually(() => limiter.peek('k').remaining, remaining);
      expect(settle).toHaveBeenCalledOnce();
    });

    test.each([undefined, '1s'])('corrects its own rule when the body has ended, with wait %s', async (wait) => {
      const [requests, tokens] = [perMinute(9), tokenBucket({ limit: 100, window: '1m', clock: manualClock() })];
      const rules = [
        { limiter: requests, key },
        { limiter: tokens, key, cost: 10, settle: async () => 70 },
      ];
      const app = await start(framework, { rules, wait });
      const answer = get(app, {}, '/hold');
      await eventually(() => app.holds.length, 1);
      expect(tokens.peek('k').remaining).toBe(90);
      app.holds[0].end();
      await answer;
      await eventually(() => tokens.peek('k').remaining, 30);
      expect(requests.peek('k').remaining).toBe(8);
    });

    test.each([
      ['throws', () => JSON.parse('')],
      ['rejects', () => Promise.reject()],
      ['gives no cost', () => -1],
    ])('one that %s keeps the charge, returns the permit and warns once', async (why, settle) => {
      const codes = warningCodes();
      const [limiter, permits] = [perMinute(9, `${framework} ${why}`), concurrency({ limit: 2, maxKeys: 1 })];
      const app = await start(framework, {
        rules: [
          { limiter, key, settle },
          { limiter: permits, key },
        ],
      });
      await statuses(app, 2);
      await eventually(() => permits.inFlight('k'), 0);
      expect([limiter.peek('k').remaining, codes]).toEqual([7, ['WEIRGATE_SETTLE_FAILED']]);
    });
  });

  describe('grantOf', () => {
    test("gives every middleware's decisions", async () => {
      const optionSets = [
        { rules: [{ limiter: perMinute(5, 'a') }], headers: false },
        { rules: [{ limiter: perMinute(0, 'b') }], shadow: true },
      ];
      const app = await start(framework, optionSets);
      await get(app);
      expect(grantOf(app.requests[0])).toMatchObject({
        allowed: false,
        deniedBy: ['b'],
        reservations: [
          { name: 'a', allowed: true, capacity: 5, remaining: 4, resetAfterMs: 60_000 },
          { name: 'b', allowed: false },
        ],
      });
    });

    test('gives nothing for a request that was skipped', async () => {
      const app = await start(framework, { rules: [{ limiter: perMinute(5) }], skip: () => true });
      await get(app);
      expect(grantOf(app.requests[0])).toBeUndefined();
    });

    test.each(['release', 'overloaded'] as const)('its %s frees the permits early, and once', async (method) => {
      const [limiter, rate] = [concurrency({ limit: 2, maxKeys: 1 }), perMinute(5)];
      const app = await start(framework, {
        rules: [
          { limiter, key },
          { limiter: rate, key },
        ],
      });
      limiter.tryAcquire('k');
      const answer = get(app, {}, '/work');
      await eventually(() => app.working.length, 1);
      grantOf(app.requests[0])?.[method]();
      expect(limiter.inFlight('k')).toBe(1);
      app.working[0]();
      await answer;
      expect([limiter.inFlight('k'), rate.peek('k').remaining]).toEqual([1, 4]);
    });
  });
});
