import { inspect } from 'node:util';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { hasRedis } from './server.js';
import {
  ALL_CLIENTS,
  connect,
  countAllowed,
  countDegraded,
  local,
  ownProxy,
  ownServer,
  PATIENT,
  recovery,
  times,
  used,
} from './setup.js';

/** True if the call settles with no turn of the event loop, and so without waiting for anything. */
function settlesAtOnce(call: Promise<unknown>): Promise<boolean> {
  return Promise.race([call.then(() => true), new Promise<boolean>((resolve) => setImmediate(resolve, false))]);
}

describe.skipIf(!hasRedis).each(ALL_CLIENTS)('an outage on %s', (library) => {
  it.each([
    ['down at the start', 'kill', 'restart'],
    ['killed', 'kill', 'restart'],
    ['paused', 'pause', 'resume'],
  ] as const)('refuses while Redis is %s, and charges none of that', async (when, begin, end) => {
    const server = await ownServer();
    if (when === 'down at the start') await server.kill();
    const client = connect(library, server.url);
    const limiter = withRedis(local('fixedWindow', { limit: 30 }), { client, timeout: 100 });
    if (when !== 'down at the start') await recovery(limiter);
    await server[begin]();

    const decisions = await times(40, () => limiter.consume('k'));
    expect(decisions.every(({ degraded }) => degraded)).toBe(true);
    expect(countAllowed(decisions)).toBe(0);
    const sent = vi.spyOn(
      client as { evalsha(): void },
      (library.startsWith('ioredis') ? 'evalsha' : 'evalSha') as 'evalsha',
    );
    const waits = await times(200, () => settlesAtOnce(limiter.consume('k')));
    // One batch may go out as a trial.
    expect(waits.filter((atOnce) => !atOnce).length).toBeLessThanOrEqual(16);
    expect(sent.mock.calls.length).toBeLessThanOrEqual(1);

    await new Promise((resolve) => setTimeout(resolve, 150));
    await server[end]();
    expect(await used(limiter, 'k')).toBe(0);
  });

  it('warns once, with the cause, when Redis refuses to run scripts', async () => {
    const server = await ownServer();
    await connect('ioredis', server.url).acl('SETUSER', 'default', '-@scripting');
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const rule = local('fixedWindow', { limit: 5 });
    const limiter = withRedis(rule, { client: connect(library, server.url), timeout: PATIENT });
    for (let round = 0; round < 3; round++) await times(20, () => limiter.consume('k'));
    const message = expect.stringContaining(`"${rule.name}" could not use Redis: NOPERM`);
    expect(warn.mock.calls).toEqual([[expect.objectContaining({ code: 'ERR_STORE_UNAVAILABLE', message })]]);
  });

  it.each(['OOM', 'NOPERM', 'unknown command'])('shows no key when Redis answers %s', async (answer) => {
    const settings = { OOM: ['--maxmemory', '1'], NOPERM: ['--user', 'default', 'on', 'nopass', '+@all', '~other:*'] };
    const server = await ownServer(settings[answer] ?? ['--rename-command', 'EVALSHA', '']);
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const limiter = withRedis(local('fixedWindow', { limit: 5 }), {
      client: connect(library, server.url),
      timeout: PATIENT,
    });
    const shown = inspect([await limiter.block('top secret', '1h').catch((error) => error), warn.mock.calls], {
      depth: 9,
    });
    expect([warn.mock.calls.length, shown.includes(answer), /top|secret/.test(shown)]).toEqual([1, true, false]);
  });

  it('keeps the calls that it makes while it reconnects', async () => {
    const server = await ownServer();
    const proxy = await ownProxy(server);
    const client = connect(library, proxy.url);
    const limiter = withRedis(local('fixedWindow', { limit: 10 }), { client, timeout: PATIENT });
    await recovery(limiter);
    const reconnecting = new Promise((resolve) => client.once('reconnecting', resolve));
    await proxy.cut();
    await reconnecting;
    const decisions = times(12, () => limiter.consume('k'));
    await new Promise((resolve) => setTimeout(resolve, 100));
    await proxy.mend();
    expect([countAllowed(await decisions), countDegraded(await decisions)]).toEqual([10, 0]);
  });

  it('gives back what Redis charged for a call that was refused since its reply came too late', async () => {
    const proxy = await ownProxy(await ownServer());
    const limiter = withRedis(local('fixedWindow', { limit: 10 }), {
      client: connect(library, proxy.url),
      timeout: 100,
    });
    await recovery(limiter);
    await limiter.consume('k', 2);
    proxy.delayMs = 400;
    expect(await limiter.consume('k', 5)).toMatchObject({ allowed: false, degraded: true });
    proxy.delayMs = 0;
    await vi.waitUntil(async () => (await used(limiter, 'k')) === 2, 10_000);
  });

  it('charges nothing for a first call that a paused server runs late', async () => {
    const server = await ownServer();
    const client = connect(library, server.url);
    await recovery(withRedis(local('fixedWindow', { limit: 1 }), { client }));
    const limiter = withRedis(local('fixedWindow', { limit: 1 }), { client, timeout: 100 });
    server.pause();
    expect((await limiter.consume('k')).degraded).toBe(true);
    await new Promise((resolve) => setTimeout(resolve, 20));
    server.resume();
    expect(await used(limiter, 'k')).toBe(0);
  });

  it('charges once for a call whose reply was lost', async () => {
    const server = await ownServer();
    const proxy = await ownProxy(server);
    const client = connect(library, proxy.url);
    const limiter = withRedis(local('fixedWindow', { limit: 10 }), { client, timeout: PATIENT });
    await recovery(limiter);
    proxy.dropsReplies = true;
    client.once('reconnecting', () => {
      proxy.dropsReplies = false;
    });
    expect((await limiter.consume('k')).degraded).toBe(true);
    expect(await used(limiter, 'k')).toBe(1);
  });
});

describe.skipIf(!hasRedis).each([undefined, 10])('onFailure, with a lease of %s', (lease) => {
  async function offline(onFailure: 'local' | 'allow' | 'deny') {
    const server = await ownServer();
    await server.kill();
    return withRedis(local('tokenBucket', { limit: 2 }), {
      client: connect('ioredis', server.url),
      timeout: 100,
      onFailure,
      lease,
    });
  }

  it('local reserves, settles and waits on this machine', async () => {
    const limiter = await offline('local');
    await (await limiter.reserve('k', 2)).settle(1);
    expect(await limiter.peek('k')).toMatchObject({ remaining: 1, degraded: true });
    expect(await limiter.acquire('k')).toMatchObject({ allowed: true, remaining: 0, degraded: true });
    await expect(limiter.acquire('k', { timeout: '1 min' })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  });

  it('allow admits all that could ever fit', async () => {
    const limiter = await offline('allow');
    expect(countAllowed(await times(5, () => limiter.consume('k')))).toBe(5);
    expect(await limiter.acquire('k')).toMatchObject({ allowed: true, degraded: true });
    expect(await limiter.consume('k', 3)).toMatchObject({ allowed: false, retryAfterMs: Infinity, degraded: true });
  });

  it('deny admits nothing, and what cannot degrade rejects', async () => {
    const limiter = await offline('deny');
    expect(await limiter.reserve('k')).toMatchObject({ allowed: false, retryAfterMs: 1000, degraded: true });
    for (const call of [() => limiter.acquire('k'), () => limiter.block('k', '1s'), () => limiter.reset('k')]) {
      await expect(call()).rejects.toMatchObject({ code: 'ERR_STORE_UNAVAILABLE', cause: expect.any(Error) });
    }
  });

  it('resolves a settle that cannot reach Redis', async () => {
    const server = await ownServer();
    const limiter = withRedis(local('tokenBucket', { limit: 9 }), { client: connect('ioredis', server.url), lease });
    await recovery(limiter);
    const reservations = await times(2, () => limiter.reserve('k', 2));
    await server.kill();
    expect(await Promise.all([reservations[0].settle(0), reservations[1].settle(5)])).toEqual([undefined, undefined]);
  });
});
