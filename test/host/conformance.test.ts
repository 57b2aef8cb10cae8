import { mkdtempSync, rmSync } from 'node:fs';
import { afterAll, describe } from 'vitest';
import { attach, concurrency, manualClock } from 'weirgate';
import { host } from 'weirgate/host';
import { FACTORIES } from '../api/limiters.js';
import { chargeAsHttpRules } from '../conformance/rules.js';
import { conformanceSuite } from '../conformance/suite.js';
import { hasHost } from './machine.js';

describe.skipIf(!hasHost)('host limiters', () => {
  const directory = hasHost ? mkdtempSync('/dev/shm/weirgate-test-') : '/';
  afterAll(() => rmSync(directory, { recursive: true }));
  let names = 0;

  conformanceSuite({
    name: 'a host file',
    chargeAll: chargeAsHttpRules,
    create(kind, options) {
      const rule = () => FACTORIES[kind]({ maxKeys: 100, ...options } as never);
      // Saving would bring the real time to a file that runs on a manual clock.
      const opened = host('app', { directory, stateDirectory: false }).shared(`limit-${names++}`, rule);
      // A host limiter takes no manual clock, so the file is opened again through a handle that is given one.
      const manual = manualClock();
      const { clock } = concurrency({ limit: 1, maxKeys: 1, clock: manual }).share() as never;
      const limiter = attach({ ...opened.share(), id: `manual-${names}`, clock });
      return {
        limiter,
        clock: manual,
        update: (settings) => limiter.update(settings),
      };
    },
  });
});
