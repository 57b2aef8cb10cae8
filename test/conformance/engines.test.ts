import { ENGINES, rateLimiter } from '../api/limiters.js';
import { conformanceSuite } from './suite.js';

for (const engine of ENGINES) {
  conformanceSuite({
    name: `the ${engine} engine`,
    create: (kind, options) => rateLimiter(kind, { ...options, engine }),
  });
}
