// Which limits a request meets, and with which numbers.
import { describe, expect, test, vi } from 'vitest';
import { acquireAll, reserveAll } from 'weirgate';
import { clientKey } from 'weirgate/http';
import { limiterError } from '../api/limiters.js';
import { seededRandom } from '../seeded.js';
import { FACTS, hourly, open, SAMPLE } from './files.js';

const FREE = { 'per-ip': 40, requests: 60, tokens: 10_000, monthly: 1000, upstream: 200 };

test.each([
  [{}, FREE],
  [{ plan: null }, FREE],
  [{ plan: 'pro' }, { 'per-ip': 40, requests: 1000, tokens: 200_000, upstream: 200 }],
  [{ tenant: 'acme' }, { ...FREE, requests: 2000 }],
  [
    { tenant: null, tokens: undefined, periodEnd: undefined },
    { 'per-ip': 40, upstream: 200 },
  ],
  [
    { method: 'post', path: '/login' },
    { ...FREE, logins: 5 },
  ],
])('%j meets its limits', (facts, expected) =>
  expect(open(SAMPLE).capacities({ ...FACTS, ...facts })).toEqual(expected),
);

test.each([
  [{ tenant: undefined }, 'The fact "tenant" is missing'],
  [{ plan: undefined }, 'The fact "plan" is missing'],
  [{ tokens: undefined }, 'the limit "tokens" needs it'],
  [{ periodEnd: undefined }, '"periodEnd"'],
  [{ method: undefined }, '"method"'],
  [{ plan: 'Pro' }, 'no plan "Pro". Did you mean "pro"?'],
  [{ plan: 'constructor' }, 'no plan'],
  [{ tenant: { id: 'secret' } }, 'fact "tenant": a value of type object'],
  [{ tokens: 1.5 }, 'fact "tokens"'],
])('%j throws', (facts, message) => {
  expect(() => open(SAMPLE).policy.claims({ ...FACTS, ...facts })).toThrow(
    limiterError('ERR_INVALID_ARGUMENT', message),
  );
});

test('claims charge ordinary limiters, by address, cost and period, and are settled by name', () => {
  const { policy } = open(SAMPLE);
  const periodEnd = new Date(Date.now() + 5000);
  using grant = reserveAll(policy.claims({ ...FACTS, ip: '::ffff:192.0.2.1', tokens: 700, periodEnd }));
  grant.settle('tokens', 30);
  expect(policy.limiter('per-ip').peek(clientKey('192.0.2.1')).remaining).toBe(39);
  expect(policy.limiter('tokens').peek('t').remaining).toBe(9970);
  expect(policy.limiter('monthly').peek('t').resetAfterMs).toBeLessThan(5100);
  expect(policy.limiter('upstream').inFlight('all')).toBe(1);
  expect(() => policy.limiter('token')).toThrow('Did you mean "tokens"?');
});

test('settling a limit that a plan lifts does nothing', () => {
  const { policy } = open(SAMPLE);
  reserveAll(policy.claims({ ...FACTS, plan: 'pro' })).settle('monthly', 5);
  expect(policy.limiter('monthly').peek('t').remaining).toBe(1000);
});

test('keys of several facts never run together', () => {
  const { policy } = open(hourly({ a: 1 }).replace('per: tenant', 'per: [x, y]'));
  const pairs = [
    ['a b', 'c'],
    ['a', 'b c'],
    ['a%20b', 'c'],
    ['a b', 'c'],
  ];
  expect(pairs.map(([x, y]) => reserveAll(policy.claims({ x, y })).allowed)).toEqual([true, true, true, false]);
});

describe('when', () => {
  const meets = (when: string) => {
    const { policy } = open(hourly({ a: 1 }, `, when: ${when}`));
    return (facts: object) => policy.claims({ tenant: 't', ...facts }).length === 1;
  };

  test.each([
    [
      '/login',
      [
        '/LOGIN',
        '/login/',
        '/%6Cogin',
        '/login?a=/b',
        '//login',
        '/a/../login',
        '/login;a',
        'http://h/login',
        '/.%2Flogin',
      ],
      ['/logins', '/a/login', '/?/login', '/%'],
    ],
    ['/Export/:id/', ['/export/1', '/export/a%2Fb', '/export/..', '/export/%E0%A4%A'], ['/export', '/export/1/2']],
    ['/api/*', ['/api', '/api/', '/api/a/b'], ['/apis']],
    ['/*', ['/', '/a/b'], []],
    ['/', ['/', '/?a'], ['/a']],
    ['/caf%C3%A9', ['/café', '/CAF%c3%89'], ['/cafe']],
  ])('the path %s', (pattern, matching, others) => {
    const matches = meets(`{ path: "${pattern}" }`);
    expect([...matching, ...others].filter((path) => matches({ path }))).toEqual(matching);
  });

  test('a method is in any case, and GET matches HEAD', () => {
    const matches = meets('{ method: [get, Put] }');
    expect(['GET', 'head', 'PUT', 'POST'].map((method) => matches({ method }))).toEqual([true, true, true, false]);
  });

  test('an ip can be a subnet, and any fact null', () => {
    const matches = meets('{ ip: [10.0.0.0/9, 192.0.2.1, "2001:db8::/32", null] }');
    const ips = ['10.127.0.1', '::ffff:192.0.2.1', '2001:DB8:1::1', null, '10.128.0.1', '192.0.2.10', 'a00::', 'what'];
    expect(ips.filter((ip) => matches({ ip }))).toEqual(ips.slice(0, 4));
  });

  test('no spelling of another path gets the override of one', () => {
    const { capacities } = open(
      `${hourly({ a: 1 })}overrides: [{ when: { path: /health }, limits: { a: unlimited } }]`,
    );
    const paths = ['/Health/?a', '/admin/../health', '/health;/../admin', '/health/..'];
    expect(paths.map((path) => capacities({ tenant: 't', path }).a)).toEqual([undefined, 1, 1, 1]);
  });
});

test('an override ends at its time', () => {
  const { capacities } = open(SAMPLE);
  const now = vi.spyOn(Date, 'now').mockReturnValue(Date.parse('2999-03-01'));
  const { requests } = capacities({ ...FACTS, tenant: 'acme' });
  now.mockRestore();
  expect(requests).toBe(60);
});

test.each([1, 2, 3])('for each limit, the last override that matches and names it wins, seed %i', (seed) => {
  const below = seededRandom(seed);
  const VALUES = { tenant: ['t', 'u', 'v'], path: ['/a', '/a/b', '/c'], ip: ['10.0.0.1', '10.0.1.1', '192.0.2.1'] };
  const WHENS = { ...VALUES, path: ['/a', '/a/*', '/:any'], ip: ['10.0.0.0/8', '10.0.1.0/24', '192.0.2.1'] };
  const MATCHES = { '/a/*': /^.a/, '/:any': /^.[ac]$/, '10.0.0.0/8': /^10/, '10.0.1.0/24': /^10.0.1/ };
  const overrides = Array.from({ length: 12 }, (_, index) => ({
    when: Object.fromEntries(
      Object.entries(WHENS).flatMap(([fact, values], at) =>
        at === index % 3 || below(2) ? [[fact, values[below(3)]]] : [],
      ),
    ),
    limits: { [below(2) ? 'a' : 'b']: index + 2 },
  }));
  const { capacities } = open(`${hourly({ a: 1, b: 1 })}overrides: ${JSON.stringify(overrides)}`);
  for (let round = 0; round < 60; round++) {
    const facts = Object.fromEntries(Object.entries(VALUES).map(([fact, values]) => [fact, values[below(3)]]));
    const matching = overrides.filter(({ when }) =>
      Object.entries(when).every(([fact, value]) => MATCHES[value]?.test(facts[fact]) ?? facts[fact] === value),
    );
    expect(capacities(facts)).toEqual(Object.assign({ a: 1, b: 1 }, ...matching.map(({ limits }) => limits)));
  }
});

test.each(['fixedWindow, window: 1h', 'leakyBucket, window: 1h, capacity: 2', 'concurrency'])(
  'a %s in shadow counts, and holds up nobody',
  async (algorithm) => {
    const { policy } = open(`limits: { a: { algorithm: ${algorithm}, limit: 2, per: all, shadow: true } }`);
    const grants = [reserveAll(policy.claims({})), reserveAll(policy.claims({})), reserveAll(policy.claims({}))];
    grants.push(await acquireAll(policy.claims({}), { timeout: 0 }));
    expect(grants.map(({ allowed }) => allowed)).toEqual([true, true, true, true]);
    expect(policy.limiter('a').stats()).toMatchObject({ allowed: 2, denied: 2 });
    for (const grant of grants) grant.cancel();
    expect(reserveAll([{ limiter: policy.limiter('a'), key: 'all' }]).allowed).toBe(true);
  },
);

test('a closed policy says so', async () => {
  const { policy } = open(SAMPLE);
  await policy.close();
  expect(() => policy.claims(FACTS)).toThrow(limiterError('ERR_CLOSED'));
});
