// Node takes an Error as a warning only if it is one of Node's own context, and Jest runs a test in another.
const { tokenBucket } = require('weirgate');
const { withRedis } = require('weirgate/redis');

let emitWarning;
beforeEach(() => {
  emitWarning = jest.spyOn(process, 'emitWarning');
});
afterEach(() => emitWarning.mockRestore());

test('a full table refuses and warns', () => {
  const limiter = tokenBucket({ limit: 1, window: '1h', maxKeys: 3 });
  for (let key = 0; key < 500; key++) limiter.tryAcquire(key);
  expect(limiter.stats().full).toBeGreaterThan(0);
  expect(emitWarning).toHaveReturnedTimes(1);
});

test('an outage of Redis degrades and warns', async () => {
  const fail = () => Promise.reject(new Error('down'));
  const client = { on() {}, evalsha: fail, eval: fail };
  const limiter = withRedis(tokenBucket({ name: 'api', limit: 1, window: '1h' }), { client });
  expect(await limiter.consume()).toMatchObject({ allowed: false, degraded: true });
  expect(emitWarning).toHaveReturnedTimes(1);
});
