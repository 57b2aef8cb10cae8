// Host files that a release has made: shared with it in a rolling deploy, and taken over at a full stop.
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it } from 'vitest';
import { buildRelease, hasRelease, RELEASES } from '../../scripts/build-release.js';
import { KINDS, optionsFor } from '../conformance/backend.js';
import { hasHost, machine } from '../host/machine.js';

const formatOf = (file: string) => readFileSync(file).readUInt32LE(16);

function use({ open }, rule) {
  const limiter = open(rule);
  for (const cost of [300, 200, 1]) limiter.tryAcquire('plain', cost);
  limiter.with({ limit: 700 }).tryAcquire('viewed', 600);
  limiter.reserve('settled', 400).settle(100);
  limiter.block('blocked', '1h');
}

function look({ open }, rule) {
  const limiter = open(rule);
  return ['plain', 'viewed', 'settled', 'blocked', 'new'].map((key) => limiter.peek(key).remaining);
}

describe.skipIf(!hasHost || !hasRelease(RELEASES[0])).each(RELEASES)('a host file of release %s', (commit) => {
  beforeAll(() => void buildRelease(commit), 180_000);
  const ruleOf = (kind, options = {}) => ({
    kind,
    window: '366d',
    ...optionsFor(kind, { limit: 1000 }),
    maxKeys: 100,
    ...options,
  });

  it.each(KINDS)('of a %s is shared in a rolling deploy, and moves whole at a full stop', async (kind) => {
    const { start, startRelease, once, files } = machine();
    const [old, next, rule] = [startRelease(commit), start(), ruleOf(kind)];
    await old.run(use, rule);
    expect(await next.run(look, rule)).toEqual([499, 400, 900, 0, 1000]);
    await next.run(({ open }) => {
      // In a file of its own format, today's code would store these as runs, or with a history.
      for (const cost of [90, 9])
        open()
          .reserve('plain', cost + 10)
          .settle(cost);
      open().tryAcquire('new', 250);
    });
    const expected = [400, 400, 900, 0, 750];
    expect([await old.run(look, rule), formatOf(files()[0])]).toEqual([expected, 1]);
    expect(await next.warnings()).toMatchObject([
      { code: 'WEIRGATE_HOST_OPTIONS_KEPT', message: expect.stringContaining('whenFull') },
    ]);

    await Promise.all([old.kill(), next.kill()]);
    expect([await once(look, rule), files().map(formatOf)]).toEqual([expected, [2]]);
    await expect(startRelease(commit).run(look, rule)).rejects.toThrow('newer format 2');
  });

  it.each([...KINDS, 'concurrency'])('of a %s admits its limit to both at once', async (kind) => {
    const { start, startRelease } = machine();
    const rule = kind === 'concurrency' ? { kind, limit: 1000, maxKeys: 100 } : ruleOf(kind);
    const processes = [startRelease(commit), start()];
    for (const each of processes) await each.run(({ open }, rule) => void open(rule), rule);
    const race = ({ open }) => {
      const limiter = open();
      let admitted = 0;
      for (let call = 0; call < 40_000; call++) {
        const [key, cost] = [call % 50, 1 + (call % 7)];
        const result = limiter.reserve?.(key, cost + 1) ?? limiter.tryAcquire(key, cost);
        result?.settle?.(cost);
        if (result?.allowed ?? result) admitted += cost;
      }
      return admitted;
    };
    const admitted = await Promise.all(processes.map((each) => each.run(race)));
    const counted = await processes[0].run(({ open }) =>
      Array.from({ length: 50 }, (_, key) => open().inFlight?.(key) ?? 1000 - open().peek(key).remaining),
    );
    expect([admitted[0] + admitted[1], Math.max(...counted) <= 1000]).toEqual([counted.reduce((a, b) => a + b), true]);
  });

  it('with the defaults keeps its room until a full stop, and then has more for the same keys', async () => {
    const { start, startRelease, once } = machine();
    const [old, next, rule] = [startRelease(commit), start(), { limit: 3, calendar: 'year' }];
    const flood = ({ open }, rule) => {
      const limiter = open(rule);
      const verdicts = limiter.tryAcquireMany(Uint32Array.from({ length: 100_000 }, (_, key) => key));
      return [verdicts.reduce((sum, verdict) => sum + verdict, 0), limiter.stats().maxKeys];
    };
    expect([await old.run(flood, rule), await next.run(flood, rule)]).toEqual(Array(2).fill([100_000, 1_000_000]));
    await Promise.all([old.kill(), next.kill()]);
    expect([await once(flood, rule), await once(flood, rule)]).toEqual([
      [100_000, 10_000_000],
      [0, 10_000_000],
    ]);
  });

  it('keeps for both the end that a resetAt of either gave', async () => {
    const { start, startRelease } = machine();
    const [old, next, rule] = [startRelease(commit), start(), ruleOf('fixedWindow', { window: '1 min' })];
    const hoursLeft = ({ open }, [rule, hours]) =>
      Math.round(
        open(rule)
          .with({ resetAt: Date.now() + hours * 3.6e6 })
          .consume('k').resetAfterMs / 3.6e6,
      );
    const seen = [];
    for (const [each, hours] of [
      [old, 2],
      [next, 5],
      [old, 9],
      [next, 9],
      [next, 1],
      [old, 9],
    ] as const) {
      seen.push(await each.run(hoursLeft, [rule, hours]));
    }
    // The file cannot tell whether the release had a resetAt, so the first from today's code counts.
    expect(seen).toEqual([2, 5, 5, 5, 1, 1]);
  });

  it("of Nest's storage and of WeirgateStore still counts, in both directions", async () => {
    const { start, startRelease, once } = machine();
    const [old, next] = [startRelease(commit), start()];
    const hit = async ({ load, app, kept }) => {
      kept.nest ??= new (await load('weirgate/nest')).WeirgateThrottlerStorage({ host: app });
      kept.express ??= new (await load('weirgate/express-rate-limit')).WeirgateStore({
        name: 'a',
        windowMs: 1e8,
        host: app,
      });
      return [
        (await kept.nest.increment('k', 1e8, 4, 1e8, 'default')).totalHits,
        kept.express.increment('k').totalHits,
      ];
    };
    const seen = [await old.run(hit), await next.run(hit), await old.run(hit)];
    await Promise.all([old.kill(), next.kill()]);
    expect([...seen, await once(hit), await once(hit)]).toEqual([1, 2, 3, 4, 5].map((hits) => [hits, hits]));
  });
});
