import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { describe, expect, onTestFinished, test } from 'vitest';
import { concurrency, fixedWindow, type Grant, manualClock } from 'weirgate';
import { clientKey } from 'weirgate/http';
import { forwardedFor, get, perMinute, statuses } from './client.js';
import { FRAMEWORKS, header, type Native, start } from './frameworks.js';

const everyone = () => 'everyone';
const boom = () => {
  throw new Error('boom');
};

describe.each(FRAMEWORKS)('%s', (framework) => {
  const onePerClient = (options = {}) => start(framework, { rules: [{ limiter: perMinute(1) }], ...options });

  describe('clients', () => {
    test('the spellings of an IPv4 address are one key', async () => {
      const requests = forwardedFor('192.0.2.1', '::ffff:192.0.2.1', '192.0.2.1:50001', '::ffff:192.0.2.2');
      expect(await statuses(await onePerClient({ trustProxy: 1 }), requests)).toEqual([200, 429, 429, 200]);
    });

    test('IPv6 clients are counted by subnet', async () => {
      const addresses = ['2001:db8:1:2::1', '[2001:DB8:1:2:0:0:0:ffff]:443', '2001:db8:1:3::1', '2001:db8:1:100::1'];
      const requests = forwardedFor(...addresses, 'fe80::1%eth0');
      expect(await statuses(await onePerClient({ trustProxy: 1 }), requests)).toEqual([200, 429, 429, 200, 200]);
      const narrower = await onePerClient({ trustProxy: 1, ipv6Subnet: 64 });
      expect(await statuses(narrower, requests)).toEqual([200, 429, 200, 200, 200]);
    });

    test.each([undefined, false, 0, '198.51.100.0/24'])('trustProxy %s ignores X-Forwarded-For', async (trustProxy) => {
      const app = await onePerClient({ trustProxy });
      expect(await statuses(app, forwardedFor('192.0.2.1', '192.0.2.2'))).toEqual([200, 429]);
    });

    test.each(
      [1, '1', 'loopback', ['127.0.0.0/8'], (address: string) => address === '127.0.0.1'].map((each) => [each]),
    )('trustProxy %o counts only the last entry', async (trustProxy) => {
      const requests = forwardedFor('192.0.2.1, 192.0.2.9', '192.0.2.2, 192.0.2.9', '192.0.2.1, 192.0.2.8');
      expect(await statuses(await onePerClient({ trustProxy }), requests)).toEqual([200, 429, 200]);
    });

    test('a trusted hop is recognised with a port after it', async () => {
      const app = await onePerClient({ trustProxy: 'loopback, 198.51.100.7' });
      const requests = forwardedFor('192.0.2.1, 198.51.100.7:81', '192.0.2.2, 198.51.100.7:81', '192.0.2.1');
      expect(await statuses(app, requests)).toEqual([200, 200, 429]);
    });

    test('garbage in place of an address is one common key', async () => {
      const requests = forwardedFor('unknown', '999.1.1.1', '[', 'x'.repeat(5000));
      expect(await statuses(await onePerClient({ trustProxy: true }), requests)).toEqual([200, 429, 429, 429]);
    });

    test.each([
      [undefined, 429],
      ['10.0.0.0/8', 429],
      ['loopback', 200],
      ['::1', 200],
      [1, 200],
      [(address: string) => address.startsWith('127.'), 200],
    ])('behind a Unix socket, with trustProxy %s, a second client gets %i', async (trustProxy, second) => {
      const folder = mkdtempSync(join(tmpdir(), 'weirgate-'));
      onTestFinished(() => rmSync(folder, { recursive: true }));
      const socketPath = join(folder, 'http.sock');
      await start(framework, { rules: [{ limiter: perMinute(1) }], trustProxy }, { socketPath });
      // A bare handler sees no socket, so there a range trusts the platform, and without one there is no address.
      const ofHandler = trustProxy === undefined ? [500, 500, 500] : [200, 200, 429];
      expect(await statuses({ socketPath }, forwardedFor('192.0.2.1', '192.0.2.2', '192.0.2.1'))).toEqual(
        framework === 'fetch' ? ofHandler : [200, second, 429],
      );
    });

    test("a chosen key cannot spend another address's count", async () => {
      const rules = [{ limiter: perMinute(1), key: header('x-key') }];
      const app = await start(framework, { rules, trustProxy: 'loopback' });
      const other = clientKey('192.0.2.1');
      const chosen = ['192.0.2.1', other, `<${other}`].map((key) => ({ 'x-key': key }));
      const requests = [...chosen, ...forwardedFor('192.0.2.1', '192.0.2.1'), { 'x-key': other }];
      expect(await statuses(app, requests)).toEqual([200, 200, 200, 200, 429, 429]);
    });

    test.each([
      ['the default key', undefined],
      ['a key from clientKey', () => clientKey('::ffff:127.0.0.1')],
      ['a key of null', () => null],
      ['the second parameter', async (_: Native, client: string) => client],
    ])('block reaches %s through clientKey', async (_, key) => {
      const limiter = perMinute(5);
      const app = await start(framework, { rules: [{ limiter, key }] });
      limiter.block(clientKey('127.0.0.1'), '1h');
      expect((await get(app)).headers['retry-after']).toBe('3600');
    });
  });

  describe('callbacks', () => {
    const later = (value: unknown) => () => new Promise((resolve) => setImmediate(resolve, value));
    // biome-ignore lint/suspicious/noThenProperty: query builders are awaited this way
    const thenable = (value: unknown) => () => ({ then: (resolve: Native) => resolve(value) });

    test.each([later, thenable])('each may give its value later: %o', async (give) => {
      const limiter = perMinute(5);
      const rules = [{ limiter: give(null) }, { limiter: give(limiter), key: give('k'), cost: give(2) }, { limiter }];
      const app = await start(framework, { rules, skip: give(false), priority: give(1) });
      expect(await statuses(app, 3)).toEqual([200, 200, 429]);
      expect([limiter.peek('k').remaining, limiter.peek(clientKey('127.0.0.1')).remaining]).toEqual([1, 3]);
      expect(await statuses(await start(framework, { rules, skip: give(true) }), 1)).toEqual([200]);
    });

    test('null counts as undefined', async () => {
      const none = () => null;
      const rules = [{ limiter: none }, { limiter: perMinute(2), key: none, cost: none, settle: none }];
      const app = await start(framework, { rules, skip: none, priority: none });
      expect(await statuses(app, 3)).toEqual([200, 200, 429]);
    });

    test('key is told the client, as trustProxy resolved it', async () => {
      const limiter = perMinute(5);
      const rules = [{ limiter, key: (_: Native, client: string) => `${client} /a` }];
      await statuses(await start(framework, { rules, trustProxy: 1 }), forwardedFor('192.0.2.1'));
      expect(limiter.peek(`${clientKey('192.0.2.1')} /a`).remaining).toBe(4);
    });

    test('an async key reaches an address through clientKey, and not by spelling it', async () => {
      const limiter = perMinute(5);
      const key = async (request: Native) => {
        await later(0)();
        return header('x-key')(request) ?? clientKey(header('x-real-ip')(request));
      };
      const app = await start(framework, { rules: [{ limiter, key }] });
      limiter.block(clientKey('192.0.2.1'), '1h');
      const requests = [{ 'x-real-ip': '192.0.2.1' }, { 'x-key': '<ip:192.0.2.1>' }] as Native;
      expect(await statuses(app, requests)).toEqual([429, 200]);
    });
  });

  describe('rules', () => {
    test('a refused request is charged to no rule, and reaches no handler', async () => {
      const global = perMinute(3, 'global');
      const rules = [
        { limiter: global, key: everyone },
        { limiter: perMinute(1), key: header('x-user') },
      ];
      const app = await start(framework, { rules });
      const requests = [...'aaabcd'].map((user) => ({ 'x-user': user }));
      expect(await statuses(app, requests)).toEqual([200, 429, 429, 200, 200, 429]);
      expect(app.handled).toBe(3);
    });

    test('a plan is picked for each request, and undefined skips the rule', async () => {
      const plans: Native = { free: perMinute(1, 'free'), pro: perMinute(2, 'pro') };
      const app = await start(framework, { rules: [{ limiter: (r: Native) => plans[header('x-plan')(r) as string] }] });
      const thrice = (plan: string) => statuses(app, Array(3).fill({ 'x-plan': plan }));
      expect(await thrice('free')).toEqual([200, 429, 429]);
      expect(await thrice('pro')).toEqual([200, 200, 429]);
      expect(await thrice('staff')).toEqual([200, 200, 200]);
      expect((await get(app)).headers).not.toHaveProperty('ratelimit');
    });

    test('costs are fixed or computed', async () => {
      const fixed = await start(framework, { rules: [{ limiter: perMinute(10), cost: 4 }] });
      expect(await statuses(fixed, 3)).toEqual([200, 200, 429]);
      const cost = (request: Native) => Number(header('x-cost')(request));
      const computed = await start(framework, { rules: [{ limiter: perMinute(10), cost }] });
      const requests = ['8', '5', '2', '0', '1'].map((each) => ({ 'x-cost': each }));
      expect(await statuses(computed, requests)).toEqual([200, 429, 200, 200, 429]);
    });

    test('skip charges nothing', async () => {
      const app = await onePerClient({ skip: (request: Native) => header('x-probe')(request) === 'yes' });
      const probe = { 'x-probe': 'yes' };
      expect(await statuses(app, [probe, {}, {}, probe])).toEqual([200, 200, 429, 200]);
    });

    test('shadow mode counts and reports, and refuses nothing', async () => {
      const limiter = perMinute(1);
      const grants: Grant[] = [];
      const onDenied = (_: Native, grant: Grant) => grants.push(grant);
      const app = await start(framework, { rules: [{ limiter }], shadow: true, onDenied, respond: boom });
      await get(app);
      const { status, headers } = await get(app);
      expect([status, headers['retry-after'], headers.ratelimit]).toEqual([200, undefined, '"minute";r=0;t=60']);
      expect(grants).toMatchObject([{ allowed: false, deniedBy: ['minute'], retryAfterMs: 60_000 }]);
      expect(limiter.stats()).toMatchObject({ allowed: 1, denied: 1 });
    });

    test.each([1, 2])('a denial starts a lockout, with %i rules', async (count) => {
      const limiter = fixedWindow({ limit: 1, window: '1s', blockFor: '1m', clock: manualClock() });
      const app = await start(framework, { rules: [{ limiter }, { limiter: perMinute(9) }].slice(0, count) });
      await get(app);
      expect((await get(app)).headers['retry-after']).toBe('60');
    });
  });

  describe('failures go to the error handler and charge nothing', () => {
    test.each([
      ['limiter throws', { limiter: boom }, {}, 'boom'],
      ['key throws', { key: boom }, {}, 'boom'],
      ['cost throws', { cost: boom }, {}, 'boom'],
      ['skip throws', {}, { skip: boom }, 'boom'],
      ['onDenied throws', { cost: 9 }, { onDenied: boom }, 'boom'],
      ['onDenied rejects', { cost: 9 }, { onDenied: async () => boom() }, 'boom'],
      ['respond throws', { cost: 9 }, { respond: boom }, 'boom'],
      ['respond rejects', { cost: 9 }, { respond: async () => boom() }, 'boom'],
      ['limiter gives no limiter', { limiter: () => 'pro' }, {}, 'limiter function: a value of type string'],
      ['limiter rejects', { limiter: async () => boom() }, {}, 'boom'],
      ['key rejects', { key: async () => boom() }, {}, 'boom'],
      ['cost rejects', { cost: async () => boom() }, {}, 'boom'],
      ['skip rejects', {}, { skip: async () => boom() }, 'boom'],
      ['priority throws', {}, { priority: boom }, 'boom'],
      ['priority rejects', {}, { priority: async () => boom(), wait: '1s' }, 'boom'],
      ['priority gives text', {}, { priority: () => 'high' }, "Invalid priority: 'high'"],
      ['key rejects with nothing', { key: () => Promise.reject() }, {}, 'threw undefined'],
      ["key rejects with 'route'", { key: () => Promise.reject('route') }, {}, 'threw route'],
      ['key rejects in another realm', { key: () => runInNewContext('Promise.reject("boom")') }, {}, 'boom'],
      ['onDenied rejects in another realm', { cost: 9 }, { onDenied: () => runInNewContext('Promise.reject(7)') }, '7'],
      ['key gives an object, later', { key: async () => ({}) }, {}, 'Invalid key: a value of type object'],
      ['trustProxy throws', {}, { trustProxy: boom }, 'boom'],
      ['trustProxy gives a promise', {}, { trustProxy: async () => boom() }, 'result of trustProxy'],
      ['cost gives NaN', { cost: () => Number.NaN }, {}, 'Invalid cost: NaN'],
    ])('%s', async (_, rule, options, message) => {
      const limiter = perMinute(5);
      const permits = concurrency({ limit: 1, maxKeys: 1 });
      const rules = [{ limiter }, { limiter: permits, key: everyone }, { limiter: perMinute(5), ...rule }];
      const app = await start(framework, { rules, ...options });
      expect(await get(app, ...forwardedFor('192.0.2.1'))).toMatchObject({
        status: 500,
        body: expect.stringContaining(message),
      });
      expect([limiter.stats().keys, permits.inFlight(everyone()), app.handled]).toEqual([0, 0, 0]);
    });

    test('throwing undefined lets nobody through', async () => {
      const key = () => {
        throw undefined;
      };
      const app = await start(framework, { rules: [{ limiter: perMinute(5), key }] });
      expect([(await get(app)).status, app.handled]).toEqual([500, 0]);
    });
  });
});
