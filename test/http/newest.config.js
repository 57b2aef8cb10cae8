// The adapter tests on the newest major of Hono, which needs a newer Node than the others.
import { mergeConfig } from 'vitest/config';
import config from '../../vitest.config.js';

export default mergeConfig(config, {
  resolve: { alias: [{ find: /^hono$/, replacement: 'hono-newest' }] },
  test: { exclude: ['test/!(http|fetch)/**', 'test/fetch/!(handler*)'], testNamePattern: /hono/i },
});
