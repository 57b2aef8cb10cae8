// The rule that all contenders are given, and the ways of calling a limiter of ours.
const DAY_MS = 86_400_000;
const CALLS_A_DAY = 1e9;

/** By default each key has its share of more calls than a run makes, so it passes and its state has to be kept. */
export function ruleFor({ population, limit = Math.ceil(CALLS_A_DAY / population), burst = limit, windowMs = DAY_MS }) {
  return { limit, burst, windowMs };
}

export function eachKey(decide) {
  return (keys) => {
    let passed = 0;
    for (let index = 0; index < keys.length; index++) if (decide(keys[index])) passed++;
    return passed;
  };
}

export const calls = {
  tryAcquire: (limiter) => eachKey((key) => limiter.tryAcquire(key)),
  /** What any decision needs: the clock, the key and its hash. */
  floor: (limiter) => {
    const { engine, clock } = limiter[Symbol.for('weirgate.target.2')].store;
    const [readingMs, readingNs] = [new Float64Array(1), new BigUint64Array(1)];
    return eachKey((key) => {
      clock.readInto(readingMs, readingNs);
      engine.identify(key);
      return true;
    });
  },
  with: (limiter) => {
    const { limit } = limiter.stats({ estimate: true });
    return eachKey((key) => limiter.with({ limit }).tryAcquire(key));
  },
  consume: (limiter) => {
    const kept = { decision: undefined };
    return eachKey((key) => {
      kept.decision = limiter.consume(key);
      return kept.decision.allowed;
    });
  },
  tryAcquireMany: (limiter) => {
    let verdicts;
    return (keys) => {
      if (verdicts?.length !== keys.length) verdicts = new Uint8Array(keys.length);
      limiter.tryAcquireMany(keys, verdicts);
      let passed = 0;
      for (let index = 0; index < verdicts.length; index++) passed += verdicts[index];
      return passed;
    };
  },
};
