// Each contender gives its own `consume`, and a way to read what that resolves or rejects with.
import { RateLimiterRedis, RateLimiterRes } from 'rate-limiter-flexible';
import { fixedWindow, slidingLog, slidingWindow, tokenBucket } from 'weirgate';
import { withRedis } from 'weirgate/redis';

export const BASELINE = 'rate-limiter-flexible';

function flexible(clientName, extraOptions = () => ({})) {
  return (clients, { name, limit, windowSeconds }) => {
    const limiter = new RateLimiterRedis({
      storeClient: clients[clientName],
      keyPrefix: name,
      points: limit,
      duration: windowSeconds,
      ...extraOptions(limit),
    });
    return {
      consume: (key) => limiter.consume(key),
      allows: () => true,
      isDenial: (rejection) => rejection instanceof RateLimiterRes,
    };
  };
}

function weirgate(factory, lease) {
  return (clients, { name, limit, windowSeconds }) => {
    const rule = factory({ name, limit, window: windowSeconds * 1000, maxKeys: 100 });
    const limiter = withRedis(rule, { client: clients.plain, timeout: '5s', lease });
    return {
      consume: (key) => limiter.consume(key),
      allows({ allowed, degraded }) {
        if (degraded) throw new Error('A decision was degraded, so this would not be a measure of Redis.');
        return allowed;
      },
      isDenial: () => false,
    };
  };
}

export const contenders = {
  [BASELINE]: flexible('plain'),
  [`${BASELINE}, auto-pipelining`]: flexible('pipelining'),
  [`${BASELINE}, inMemoryBlockOnConsumed`]: flexible('plain', (limit) => ({ inMemoryBlockOnConsumed: limit })),
  fixedWindow: weirgate(fixedWindow),
  tokenBucket: weirgate(tokenBucket),
  slidingWindow: weirgate(slidingWindow),
  slidingLog: weirgate(slidingLog),
  'fixedWindow, lease 100': weirgate(fixedWindow, 100),
  'tokenBucket, lease 100': weirgate(tokenBucket, 100),
};
