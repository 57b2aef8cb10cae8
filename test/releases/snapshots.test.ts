// Snapshots pass between a release and today's code, in both directions.
import { describe, expect, it } from 'vitest';
import * as today from 'weirgate';
import { hasRelease, importRelease, RELEASES } from '../../scripts/build-release.js';
import { KINDS, optionsFor } from '../conformance/backend.js';
import { seededRandom } from '../seeded.js';

const KEYS = Array.from({ length: 40 }, (_, index) => `key ${index}`);

describe.skipIf(!hasRelease(RELEASES[0])).each(RELEASES)('snapshots and release %s', (commit) => {
  describe.each(['from', 'to'])('%s it', { timeout: 180_000 }, (direction) => {
    it.each(KINDS)('a %s answers as before', async (kind) => {
      const release = await importRelease('.', commit);
      const [writer, reader] = direction === 'from' ? [release, today] : [today, release];
      const rule = { window: 60_000, blockFor: 5000, ...optionsFor(kind, { limit: 500 }) };
      const clock = writer.manualClock(1_700_000_000_000);
      const written = writer[kind]({ ...rule, clock });
      const random = seededRandom(1);
      for (let call = 0; call < 1500; call++) {
        clock.advance(random(40));
        const end = kind === 'fixedWindow' && random(3) === 0 && { resetAt: clock.now() + 90_000 };
        const limiter = random(4) === 0 ? written.with({ limit: 300, ...end }) : written;
        const reservation = limiter.reserve(KEYS[random(KEYS.length)], 1 + random(40));
        if (random(3) === 0) reservation.settle(random(20));
      }
      const readersClock = reader.manualClock(clock.now());
      const restored = reader[kind]({ ...rule, clock: readersClock, restore: written.snapshot() });
      expect(restored.stats().keys).toBeGreaterThan(30);
      for (const stepMs of [0, 7000, 30_000, 40_000]) {
        for (const each of [clock, readersClock]) each.advance(stepMs);
        expect(KEYS.map((key) => restored.peek(key, 200))).toEqual(KEYS.map((key) => written.peek(key, 200)));
      }
    });
  });
});
