// Taking and releasing a permit on one thread, beside the semaphores that people use.
import { Sema } from 'async-sema';
import Bottleneck from 'bottleneck';
import pLimit from 'p-limit';
import { Bench } from 'tinybench';
import { concurrency } from 'weirgate';
import { figure, table } from '../markdown.js';

const LIMIT = 10;
const task = async () => {};

const runners = {
  'weirgate `run`': (limit) => {
    const limiter = concurrency({ limit, maxWaiting: 1e6, maxKeys: 1 });
    return (work) => limiter.run(undefined, work);
  },
  'p-limit': (limit) => {
    const limiter = pLimit(limit);
    return (work) => limiter(work);
  },
  'async-sema': (limit) => {
    const semaphore = new Sema(limit);
    return async (work) => {
      await semaphore.acquire();
      try {
        return await work();
      } finally {
        semaphore.release();
      }
    };
  },
  bottleneck: (limit) => {
    const limiter = new Bottleneck({ maxConcurrent: limit });
    return (work) => limiter.schedule(work);
  },
};

function counterCases() {
  const limiter = concurrency({ limit: LIMIT, maxKeys: 1 });
  const semaphore = new Sema(LIMIT);
  return {
    'weirgate `tryAcquire`, `release`': (tasks) => {
      for (let done = 0; done < tasks; done++) limiter.tryAcquire().release();
    },
    'async-sema `tryAcquire`, `release`': (tasks) => {
      for (let done = 0; done < tasks; done++) semaphore.release(semaphore.tryAcquire());
    },
  };
}

export async function permits(rounds) {
  const cases = Object.entries(runners).map(([name, create]) => {
    const run = create(LIMIT);
    const inTurn = async (tasks) => {
      for (let done = 0; done < tasks; done++) await run(task);
    };
    const atOnce = (tasks) => Promise.all(Array.from({ length: tasks }, () => run(task)));
    // It sets timers for each task, so 1,000 would take it seconds.
    return { name, tasks: name === 'bottleneck' ? 50 : 1000, ways: [inTurn, atOnce], bestNs: [] };
  });
  for (const [name, inTurn] of Object.entries(counterCases()))
    cases.push({ name, tasks: 1000, ways: [inTurn], bestNs: [] });

  for (let round = 0; round < rounds; round++) {
    for (const { tasks, ways, bestNs } of cases) {
      for (const [column, way] of ways.entries()) {
        const bench = new Bench({ time: 80, warmupTime: 20, iterations: 1, warmupIterations: 1, throws: true });
        const [{ result }] = await bench.add('round', () => way(tasks), { async: true }).run();
        bestNs[column] = Math.min(bestNs[column] ?? Infinity, (result.latency.mean * 1e6) / tasks);
      }
    }
  }
  const rows = cases.map(({ name, bestNs }) => [name, figure(bestNs[0]), figure(bestNs[1])]);
  return table([`ns a task, limit ${LIMIT}`, 'one after another', '1,000 at once'], rows);
}
