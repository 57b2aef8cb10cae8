// The adapter tests, on the oldest version of each framework that the package admits.
import { mergeConfig } from 'vitest/config';
import config from '../../vitest.config.js';

const names = ['express', 'express-rate-limit', 'fastify', 'hono', 'koa'];
const alias = [
  ...names.map((name) => ({ find: new RegExp(`^${name}$`), replacement: `${name}-oldest` })),
  { find: /^@nestjs\/throttler$/, replacement: 'throttler-oldest' },
];

export default mergeConfig(config, {
  resolve: { alias },
  test: {
    env: { OLDEST_PEERS: '1' },
    exclude: ['test/!(http)/**', 'test/http/{gateway,remote,slow-redis,client-key}.test.ts'],
  },
});
