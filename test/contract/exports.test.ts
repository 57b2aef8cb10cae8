import { expect, it } from 'vitest';
import manifest from '../../package.json';

/** Every runtime export of every entry point. A feature adds names, and nothing removes one. */
const EXPORTS = {
  weirgate: [
    'LimiterError',
    'acquireAll',
    'attach',
    'concurrency',
    'fixedWindow',
    'leakyBucket',
    'manualClock',
    'reserveAll',
    'shared',
    'slidingLog',
    'slidingWindow',
    'tokenBucket',
  ],
  'weirgate/express-rate-limit': ['WeirgateStore'],
  'weirgate/fastify': ['grantOf', 'rateLimit'],
  'weirgate/fetch': ['grantOf', 'limitedFetch', 'withRateLimit'],
  'weirgate/hono': ['grantOf', 'rateLimit'],
  'weirgate/host': ['host'],
  'weirgate/koa': ['grantOf', 'rateLimit'],
  'weirgate/http': ['clientKey', 'grantOf', 'rateLimit'],
  'weirgate/nest': ['WeirgateThrottlerStorage'],
  'weirgate/metrics': ['toOpenTelemetry', 'toPrometheus'],
  'weirgate/policy': ['loadPolicy'],
  'weirgate/redis': ['reserveAllAsync', 'withRedis'],
  'weirgate/testing': ['isolateHosts', 'resetAll'],
};

it.each(Object.entries(EXPORTS))('%s exports its names and no others', async (entry, names) => {
  expect(Object.keys(await import(entry)).sort()).toEqual(names.toSorted());
});

it('has these entry points and no others', () => {
  const entries = Object.keys(manifest.exports).map((path) => path.replace('.', 'weirgate'));
  expect(entries.sort()).toEqual([...Object.keys(EXPORTS), 'weirgate/package.json'].sort());
});
