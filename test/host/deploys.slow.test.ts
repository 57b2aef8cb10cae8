// What happens to a host limiter when the code that opens it changes, and when an opener is killed or stopped.
import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { fixedWindow } from 'weirgate';
import { host } from 'weirgate/host';
import { hasHost, machine, type Process } from './machine.js';

const RULE = { limit: 10, window: '1d', maxKeys: 50 };
const use = ({ open }, rule) => open(rule).consume('k').remaining;
const look = ({ open }, rule) => ({ ...open(rule).stats(), remaining: open(rule).peek('k').remaining });

describe.skipIf(!hasHost)('a deploy', () => {
  it('applies a changed limit to running processes, and the same limit undoes no update', async () => {
    const { start, once } = machine();
    const running = start();
    await running.run(use, RULE);
    await once(use, { ...RULE, limit: 20 });
    expect(await running.run(look)).toMatchObject({ limit: 20, remaining: 18 });
    await running.run(({ open }) => open({}).update({ limit: 3 }));
    expect(await once(look, { ...RULE, limit: 20 })).toMatchObject({ limit: 3, remaining: 1 });
  });

  it('makes a burst follow the limit again once the code no longer gives one', async () => {
    const { once } = machine();
    await once(use, { ...RULE, kind: 'tokenBucket', burst: 99 });
    expect(await once(use, { ...RULE, kind: 'tokenBucket' })).toBe(8);
  });

  it('counts a changed rule apart, and deletes the old one only when it is unused and at rest', async () => {
    const { start, once, files, directory } = machine();
    const old = start();
    await old.run(use, RULE);
    const monthly = { limit: 10, calendar: 'month' };
    expect(await once(use, monthly)).toBe(9);
    expect(host('app', { directory }).list()).toMatchObject([
      { name: 'limit', calendar: { unit: 'month' }, isOpen: false },
    ]);
    await old.run(({ open }) => open({}).reset('k'));
    await once(use, monthly);
    expect(files()).toHaveLength(2);
    await old.run(use);
    await old.kill();
    await once(use, monthly);
    expect(files()).toHaveLength(2);
    await once(({ open }, rule) => open(rule).reset('k'), RULE);
    expect(await once(use, monthly)).toBe(6);
    expect(files()).toHaveLength(1);
  });

  it('changes other options at a full stop, with the counts and an update kept, and warns until then', async () => {
    const { start, files } = machine();
    const [old, early] = [start(), start()];
    const changed = { ...RULE, maxKeys: 5000, blockFor: '1h' };
    await old.run(use, RULE);
    await old.run(({ open }) => open({}).update({ limit: 7 }));
    expect(await early.run(look, changed)).toMatchObject({ maxKeys: 50 });
    expect(await early.warnings()).toEqual([
      { code: 'WEIRGATE_HOST_OPTIONS_KEPT', message: expect.stringMatching(/blockFor, maxKeys/) },
    ]);
    await Promise.all([old.kill(), early.kill()]);
    const later = [start(), start(), start()];
    const looks = await Promise.all(later.map((each) => each.run(look, changed)));
    expect(looks).toMatchObject(later.map(() => ({ maxKeys: 5000, limit: 7, remaining: 6 })));
    expect(files()).toHaveLength(1);
  });

  it('keeps the old options, and says why, if the counts do not fit the new ones', async () => {
    const { start, once } = machine();
    await once(({ open }, rule) => void open(rule).tryAcquireMany(Uint32Array.from({ length: 900 }, (_, key) => key)), {
      ...RULE,
      maxKeys: 1000,
    });
    const next = start();
    expect(await next.run(look, RULE)).toMatchObject({ maxKeys: 1000, keys: 900 });
    expect((await next.warnings()).map(({ message }) => message)).toEqual([
      expect.stringMatching(/could not be moved/),
    ]);
  });

  it("holds a sliding log to its file's maxLimit until a full stop", async () => {
    const { start, once } = machine();
    const [log, old] = [{ ...RULE, kind: 'slidingLog' }, start()];
    await old.run(use, log);
    expect(await once(look, { ...log, limit: 40 })).toMatchObject({ limit: 10 });
    await old.kill();
    expect(await once(look, { ...log, limit: 40 })).toMatchObject({ limit: 40, remaining: 39 });
  });

  it('restores a snapshot only into a limiter that does not exist yet', async () => {
    const { once } = machine();
    const earlier = fixedWindow(RULE);
    earlier.consume('k', 6);
    const restored = { ...RULE, restore: earlier.snapshot() };
    expect([await once(use, restored), await once(use, restored)]).toEqual([3, 2]);
    const restore = await once(({ open }, rule) => open(rule).snapshot(), RULE);
    expect(fixedWindow({ ...RULE, restore }).peek('k').remaining).toBe(2);
  });

  it('removes only what no process has open, and leaves nothing behind', async () => {
    const { start, once, directory, entries } = machine();
    const [app, running] = [host('app', { directory }), start()];
    await running.run(use, { ...RULE, as: 'running' });
    await once(use, { ...RULE, as: 'stopped' });
    const own = app.shared('own', () => fixedWindow(RULE));
    expect(app.list().map(({ name, isOpen }) => `${name} ${isOpen}`)).toEqual([
      'own true',
      'running true',
      'stopped false',
    ]);
    expect([app.remove('running'), app.remove()]).toEqual([[], ['stopped']]);
    own.close();
    await running.kill();
    expect(app.remove().sort()).toEqual(['own', 'running']);
    expect(entries()).toEqual([]);
  });

  it('piles nothing up when rules and options keep changing', async () => {
    const { once, entries } = machine();
    for (let deploy = 0; deploy < 6; deploy++)
      await once(look, { ...RULE, window: 1000 + (deploy >> 1), maxKeys: 10 + deploy });
    // The app, the rule, the generation and the file.
    expect(entries()).toHaveLength(4);
  });
});

/** Resolves to whether the process was halted before it had opened the limiter, and to its answer if it goes on. */
async function openUntilStep(opener: Process, step: number, signal: string, rule: object) {
  const answer = opener.run<number>(
    ({ open, signalAtStep }, { step, signal, rule }) => {
      signalAtStep(step, signal);
      const limiter = open(rule);
      return limiter.consume('k').remaining;
    },
    { step, signal, rule },
  );
  const halted = once(opener.child.stdout as never, 'data').then(() => true);
  return { isHalted: await Promise.race([halted, answer.then(() => false)]), answer };
}

describe.skipIf(!hasHost).each([
  ['makes a file', 0],
  ['moves its counts to new options', 1],
])('an opener that %s', (_, usedBefore) => {
  it.each(['SIGKILL', 'SIGSTOP'])(
    'holds nobody up and loses no count on %s at any step',
    { timeout: 120_000 },
    async (signal) => {
      const { start, entries } = machine();
      const stride = Number(process.env.HOST_STEP_STRIDE ?? 2);
      let step = signal === 'SIGKILL' ? 0 : stride - 1;
      for (let isHalted = true; isHalted; step += stride) {
        const [first, opener, other] = [usedBefore ? start() : undefined, start(), start()];
        await first?.run(use, { ...RULE, maxKeys: 9 });
        await first?.kill();
        const opening = await openUntilStep(opener, step, signal, RULE);
        ({ isHalted } = opening);
        expect(await other.run(use, RULE), `step ${step}`).toBe(9 - usedBefore - Number(!isHalted));
        if (isHalted && signal === 'SIGSTOP') {
          opener.child.kill('SIGCONT');
          expect(await opening.answer, `step ${step}`).toBe(8 - usedBefore);
        }
        await opener.kill();
        await other.run(({ open, app }) => {
          open({}).close();
          app.remove();
        });
        await other.kill();
        expect(entries(), `step ${step}`).toEqual([]);
      }
      expect(step).toBeGreaterThan(10);
    },
  );
});
