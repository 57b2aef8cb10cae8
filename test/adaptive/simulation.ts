// An upstream, open-loop traffic and an adaptive limit, on simulated time.
import { SharedLimit, type Taking, WORD_COUNT } from '../../src/stores/memory/adaptive/shared-limit.js';

/** From its time on. The upstream serves `slots` at once, each for about `serviceMs`, and queues or refuses the rest. */
export interface Phase {
  seconds: number;
  slots: number;
  serviceMs: number;
  /** Arrivals, as a multiple of what the upstream can serve. */
  load: number;
  /** The share of calls that report overload whatever the load, after a hundredth of their time. */
  errors?: number;
}

export interface Setup {
  phases: Phase[];
  ceiling: number;
  seed: number;
  min?: number;
  /** Gives a service time with a mean of 1, from a uniform random number. Default: within 20% of it. */
  spread?: (random: number) => number;
  /** The upstream refuses at once what it has no slot for, and the caller reports that. */
  refuses?: boolean;
  /** Runs on the limit's memory about once a second. */
  disturb?: (words: BigInt64Array, random: () => number) => void;
}

export interface Second {
  /** As a share of what the upstream can serve. */
  served: number;
  arrived: number;
  refused: number;
  overloads: number;
  /** As multiples of the service time. */
  latencies: number[];
  lowestLimit: number;
  highestLimit: number;
}

interface Request extends Taking {
  endMs: number;
  fails?: boolean;
}

function seeded(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return (state + 0.5) / 2 ** 32;
  };
}

/** Gives each phase's seconds. */
export function simulate(setup: Setup): Second[][] {
  const { ceiling, min = 1, spread = (random: number) => 0.8 + 0.4 * random } = setup;
  const random = seeded(setup.seed);
  const words = new BigInt64Array(new SharedArrayBuffer(WORD_COUNT * 8));
  const shared = new SharedLimit(words);
  const bounds = { min, ceiling };
  /** The last one ends first. */
  const serving: Request[] = [];
  const queued: Request[] = [];
  let nowMs = 1000;
  let limit = ceiling;

  function runSecond({ slots, serviceMs, load, errors = 0 }: Phase): Second {
    const second: Second = {
      served: 0,
      arrived: 0,
      refused: 0,
      overloads: 0,
      latencies: [],
      lowestLimit: limit,
      highestLimit: limit,
    };
    const report = (taking: Taking, wasOverloaded: boolean) => {
      if (wasOverloaded) second.overloads++;
      shared.report(taking, wasOverloaded, bounds, nowMs);
      limit = shared.inForce(bounds);
      second.lowestLimit = Math.min(second.lowestLimit, limit);
      second.highestLimit = Math.max(second.highestLimit, limit);
    };
    const arrive = () => {
      const inFlight = serving.length + queued.length;
      const usage = limit > 1 ? inFlight / (limit - 1) : 1;
      second.arrived++;
      if (inFlight >= limit) second.refused++;
      else if (setup.refuses && inFlight >= slots) report({ takenMs: nowMs, usage }, true);
      else queued.push({ takenMs: nowMs, usage, endMs: 0 });
    };
    const finish = (request: Request) => {
      if (request.fails) return report(request, true);
      second.served += serviceMs / slots / 1000;
      second.latencies.push((nowMs - request.takenMs) / serviceMs);
      report(request, false);
    };

    const endMs = nowMs + 1000;
    while (nowMs < endMs) {
      const arrivalMs = nowMs - (Math.log(random()) * serviceMs) / slots / load;
      const finishMs = serving.at(-1)?.endMs ?? Infinity;
      nowMs = Math.min(arrivalMs, finishMs, endMs);
      if (nowMs === finishMs) finish(serving.pop() as Request);
      else if (nowMs === arrivalMs) arrive();
      while (serving.length < slots && queued.length > 0) {
        const request = queued.shift() as Request;
        request.fails = errors > 0 && random() < errors;
        request.endMs = nowMs + serviceMs * spread(random()) * (request.fails ? 0.01 : 1);
        serving.splice(serving.findLastIndex(({ endMs }) => endMs > request.endMs) + 1, 0, request);
      }
    }
    setup.disturb?.(words, random);
    return second;
  }

  return setup.phases.map((phase) => Array.from({ length: phase.seconds }, () => runSecond(phase)));
}

export function summarize(seconds: Second[]) {
  const latencies = seconds.flatMap((second) => second.latencies).sort((a, b) => a - b);
  const total = (field: 'arrived' | 'served' | 'refused' | 'overloads') =>
    seconds.reduce((sum, each) => sum + each[field], 0);
  return {
    served: total('served') / seconds.length,
    refused: total('refused'),
    refusedShare: total('refused') / total('arrived'),
    overloadShare: total('overloads') / (latencies.length + total('overloads')),
    mean: latencies.reduce((sum, latency) => sum + latency, 0) / latencies.length,
    p99: latencies[Math.floor(latencies.length * 0.99)],
    lowestLimit: Math.min(...seconds.map(({ lowestLimit }) => lowestLimit)),
    highestLimit: Math.max(...seconds.map(({ highestLimit }) => highestLimit)),
  };
}
