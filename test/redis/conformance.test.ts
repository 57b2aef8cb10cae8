import { describe } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { targetOf } from '../../src/limiters/registry.js';
import { chargeAsHttpRules } from '../conformance/rules.js';
import { conformanceSuite } from '../conformance/suite.js';
import { withFakeTime } from './fake-time.js';
import { hasRedis } from './server.js';
import { local, PATIENT, useRedis } from './setup.js';

describe.skipIf(!hasRedis)('Redis', () => {
  const redis = useRedis();
  conformanceSuite({
    name: 'the Lua scripts',
    maxRounds: 200,
    chargeAll: chargeAsHttpRules,
    create(kind, options) {
      const { client, clock } = withFakeTime(redis.client);
      const rule = local(kind, options);
      // Denying, so that the local limiter cannot answer in place of a script that fails.
      const limiter = withRedis(rule, { client, timeout: PATIENT, onFailure: 'deny' });
      // A flood is answered by real time, while this Redis runs on the test's. floods.test.ts covers it.
      targetOf(limiter).store.sender.floods = undefined;
      return { limiter, clock, update: (settings) => rule.update(settings) };
    },
  });
});
