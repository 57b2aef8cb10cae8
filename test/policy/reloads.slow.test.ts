// Changes to the file of a policy that is in force.
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Worker } from 'node:worker_threads';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { acquireAll, reserveAll } from 'weirgate';
import { host } from 'weirgate/host';
import { loadPolicy } from 'weirgate/policy';
import { hasHost, machine } from '../host/machine.js';
import { eventually } from '../http/client.js';
import { scraper } from '../ops/scrape.js';
import { CORE, fileWith, hourly, open, warnings } from './files.js';

const T = { tenant: 't' };
const PLACES = {
  'one process': () => ({}),
  ...(hasHost && { 'a host': () => ({ host: host('app', { directory: machine().directory }) }) }),
};
const passes = (policy, count: number) =>
  Array.from({ length: count }, () => reserveAll(policy.claims(T)).allowed).filter(Boolean).length;

describe.each(Object.entries(PLACES))('in %s', (_, options) => {
  test('use stays through new numbers, and through a limit that is dropped and put back', async () => {
    const { policy, edit } = open(hourly({ a: 3 }), options());
    const counts = [passes(policy, 9)];
    for (const limits of [{ a: 5 }, { b: 4 }, { a: 6 }]) {
      edit(hourly(limits));
      counts.push(passes(policy, 9));
    }
    expect(counts).toEqual([3, 2, 4, 1]);
    await eventually(() => policy.limiter('a').stats().limit, 6);
  });

  test('a sliding log can be raised, and a permit outlasts its limit', () => {
    const log = (limit: number) => `limits:\n  a: { algorithm: slidingLog, limit: ${limit}, window: 1h, per: all }\n`;
    const { policy, edit } = open(`${log(2)}  b: { algorithm: concurrency, limit: 9, per: all }`, options());
    const [grant, permits] = [reserveAll(policy.claims(T)), policy.limiter('b')];
    edit(log(50));
    grant.release();
    expect([passes(policy, 60), permits.inFlight('all')]).toEqual([49, 0]);
  });

  test('a waiter outlasts the dropping of another limit, and passes once its own is lifted', async () => {
    const own = (limit: number | string) => `limits:\n  a: { algorithm: concurrency, limit: ${limit}, per: all }\n`;
    const others = ['b', 'c'].map((name) =>
      hourly({ [name]: 5 }, `, shadow: ${name === 'c'}`).slice('limits:\n'.length),
    );
    const { policy, edit } = open(own(1) + others.join(''), options());
    policy.limiter('a').tryAcquire('all');
    const waiting = acquireAll(policy.claims(T));
    edit(own(1));
    await sleep(900);
    edit(own('unlimited'));
    expect((await waiting).allowed).toBe(true);
  });

  test('a sliding log that is put back with too high a limit is not capped in silence', async () => {
    const log = (limit: number) => hourly({ a: limit }).replace('fixedWindow', 'slidingLog');
    const { policy, edit, capacities } = open(log(5), options());
    passes(policy, 1);
    edit(hourly({ b: 7 }));
    edit(log(500));
    expect([policy[CORE].isCurrent, capacities(T)]).toEqual([false, { b: 7 }]);
  });

  test('a thousand reloads leave no limiter, file or timer behind', async () => {
    setFlagsFromString('--expose-gc');
    const given = options();
    const { policy, edit } = open(hourly({ a: 1 }), given);
    const count = () => [existsSync('/proc/self/fd') && readdirSync('/proc/self/fd').length, given.host?.list().length];
    const [before, limiters] = [count(), []];
    for (let reload = 1; reload <= 1000; reload++) {
      edit(hourly({ a: reload + 1, [`b${reload >> 3}`]: 9 }));
      limiters.push(new WeakRef(policy.limiter(`b${reload >> 3}`)));
      if (reload % 50 === 0) await setImmediate();
    }
    edit(hourly({ a: 2 }));
    await vi.waitFor(() => expect(count()).toEqual(before), 20_000);
    const isCollected = () => runInNewContext('gc')() ?? limiters.every((each) => each.deref() === undefined);
    await vi.waitUntil(isCollected, { timeout: 20_000, interval: 200 });
    expect(policy[CORE].failedReloads).toBe(0);
  });
});

test.each([
  ['bad', hourly({ a: 'many' }), 'limits.yaml:2:'],
  ['empty', '', 'no limits'],
  [
    'cut within a line',
    `${hourly({ a: 2 })}overrides:\n  - when: { tenant: t }\n    limits:\n      a: 3`,
    'breaks off',
  ],
  ['gone', undefined, 'ENOENT'],
  ['for another window', hourly({ a: 9 }).replace('1h', '2h'), 'The window of "a" cannot change while it runs'],
  ['for a fact that the app lacks', hourly({ a: 9 }).replace('tenant', 'tennant'), 'the fact "tennant"'],
  ['for such a fact on one route', hourly({ a: 9 }, ', cost: size, when: { tenant: u }'), 'the fact "size"'],
])('a file that is %s leaves the last good policy, with a warning and a metric', async (_, text, message) => {
  const seen = warnings();
  const { policy, path, capacities, edit } = open(
    `${hourly({ a: 2 })}overrides:\n  - when: { tenant: t }\n    limits:\n      a: 30\n`,
  );
  const scrape = scraper(policy);
  capacities(T);
  if (text === undefined) rmSync(path);
  else writeFileSync(path, text);
  await vi.waitFor(() => expect(seen).toEqual([expect.stringContaining(message)]), 20_000);
  expect(capacities(T)).toEqual({ a: 30 });
  expect(await scrape()).toMatchObject({
    'policy_current process': 0,
    'policy_reload_failures_total process': 1,
    'limit process': 2,
  });
  edit(hourly({ a: 4 }));
  expect([capacities(T), (await scrape())['policy_current process']]).toEqual([{ a: 4 }, 1]);
});

test.each([
  ['whole lines', '      a: 30\n  - { when: { tenant: t }, limits: { a: 7 } }\n', '      a: 30', 30],
  ['a digit of a file that has no last newline', '      a: 30', '      a: 3', 3],
])('an edit in place that takes away %s is no breaking off', async (_, endBefore, endAfter, limit) => {
  const start = `${hourly({ a: 2 })}overrides:\n  - when: { tenant: t }\n    limits:\n`;
  const { path, capacities } = open(start + endBefore);
  writeFileSync(path, start + endAfter);
  await eventually(() => capacities(T).a, limit);
});

test('a large file is read over many turns, and a later change overtakes it', async () => {
  const large = (limit: number) =>
    `${hourly({ a: 1 })}overrides:\n${`  - { when: { tenant: t }, limits: { a: ${limit} } }\r\n`.repeat(2000)}`;
  const { edit, capacities } = open(large(2));
  edit(large(3));
  expect(capacities(T)).toEqual({ a: 2 });
  await eventually(() => capacities(T).a, 3);
  edit(large(4));
  edit(hourly({ a: 5 }));
  for (let turn = 0; turn < 50; turn++) await setImmediate();
  expect(capacities(T)).toEqual({ a: 5 });
});

test('with watch: false, and after close, the file is left alone', async () => {
  const seen = warnings();
  const [fixed, closed] = [open(hourly({ a: 1 }), { watch: false }), open(hourly({ a: 1 }))];
  await closed.policy.close();
  writeFileSync(fixed.path, hourly({ a: 2 }));
  writeFileSync(closed.path, hourly({ a: 'bad' }));
  await sleep(600);
  expect([fixed.capacities(T), seen]).toEqual([{ a: 1 }, []]);
});

test('threads share the limits, also one that is added while they run', async () => {
  const { policy, path } = open(hourly({ a: 100 }));
  const worker = new Worker(new URL('thread.js', import.meta.url), { workerData: path });
  onTestFinished(() => worker.terminate());
  const spend = async (name: string) => worker.postMessage(name) ?? (await once(worker, 'message'))[0];
  expect([await spend('a'), policy.limiter('a').peek('t').remaining]).toEqual([true, 99]);
  writeFileSync(path, hourly({ a: 100, b: 1 }));
  await vi.waitUntil(() => spend('b'), 20_000);
  expect([passes(policy, 1), policy.limiter('a').peek('t').remaining]).toEqual([0, 98]);
});

test('a worker whose main thread has no such policy throws', async () => {
  const worker = new Worker(new URL('thread.js', import.meta.url), { workerData: fileWith(hourly({ a: 1 })) });
  expect((await once(worker, 'error'))[0].code).toBe('ERR_NOT_SHARED');
});

test.skipIf(!hasHost)('on a host, a closed policy can be removed, and its late calls touch nothing', async () => {
  const app = host('app', { directory: machine().directory });
  const path = fileWith(hourly({ a: 5 }));
  const policy = loadPolicy(path, { host: app });
  const [grant, limiter] = [reserveAll(policy.claims(T)), policy.limiter('a')];
  await policy.close();
  grant.settle('a', 4);
  expect(() => limiter.consume('t')).toThrow('no longer part of a policy');
  const again = loadPolicy(path, { host: app });
  expect(passes(again, 9)).toBe(4);
  await again.close();
  expect(app.remove()).toEqual(['a']);
});

const SAVES = {
  "an editor's rename": (path, text) => {
    writeFileSync(`${path}.swp`, text);
    renameSync(`${path}.swp`, path);
  },
  'a write in place': async (path, text) => {
    writeFileSync(path, text.slice(0, text.indexOf('  b:')));
    await sleep(30);
    writeFileSync(path, text);
  },
  "Kubernetes's swap of a link": (path, text) => {
    const [folder, version] = [dirname(path), `..${Math.random()}`];
    mkdirSync(join(folder, version));
    writeFileSync(join(folder, version, 'limits.yaml'), text);
    symlinkSync(version, join(folder, '..data_tmp'));
    renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
  },
};

test.skipIf(!hasHost).each(Object.keys(SAVES))(
  'under load in three processes, %s is taken whole, and loses no use',
  async (how) => {
    const version = (number: number) => hourly({ a: 1e9 + number, b: 1e9 + number });
    const path = fileWith(version(0));
    if (how.startsWith('Kubernetes')) {
      SAVES[how](path, version(0));
      rmSync(path);
      symlinkSync('..data/limits.yaml', path);
    }
    const { start, directory } = machine();
    const processes = [start(), start(), start()];
    const inAll = (work, input?) => Promise.all(processes.map((each) => each.run(work, input)));
    await inAll(
      async ({ load, kept }, { path, directory }) => {
        const [{ loadPolicy }, { host }, { reserveAll }] = await Promise.all(
          ['/policy', '/host', ''].map((part) => load(`weirgate${part}`)),
        );
        kept.policy = loadPolicy(path, { host: host('app', { directory }) });
        Object.assign(kept, { calls: 0, seen: new Set() });
        kept.timer = setInterval(() => {
          for (let call = 0; call < 20; call++, kept.calls++)
            kept.seen.add(
              `${reserveAll(kept.policy.claims({ tenant: 't' })).reservations.map(({ capacity }) => capacity - 1e9)}`,
            );
        }, 1);
      },
      { path, directory },
    );
    for (const number of [1, 2]) {
      await SAVES[how](path, version(number));
      const isSettled = ({ kept }, number) =>
        kept.seen.has(`${number},${number}`) && kept.policy.limiter('b').stats().limit === 1e9 + number;
      await vi.waitUntil(async () => (await inAll(isSettled, number)).every(Boolean), 20_000);
    }
    const ends = await inAll(({ kept }) => clearInterval(kept.timer) ?? { calls: kept.calls, seen: [...kept.seen] });
    expect(ends.map(({ seen }) => seen)).toEqual(Array(3).fill(['0,0', '1,1', '2,2']));
    const used = await processes[0].run(({ kept }) =>
      [...'ab'].map((name) => 1e9 + 2 - kept.policy.limiter(name).peek('t').remaining),
    );
    expect(used).toEqual(Array(2).fill(ends.reduce((sum, { calls }) => sum + calls, 0)));
  },
);
