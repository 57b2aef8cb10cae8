import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { DataPointType, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { Registry as SuccessorRegistry } from '@prometheus-io/client';
import { Gauge, Registry } from 'prom-client';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { acquireAll, concurrency, fixedWindow, leakyBucket, manualClock, reserveAll, tokenBucket } from 'weirgate';
import { toOpenTelemetry, toPrometheus } from 'weirgate/metrics';
import { parseSamples, scraper } from './scrape.js';

function used(name = 'api') {
  const limiter = fixedWindow({ name, limit: 2, window: '1h', maxKeys: 50, track: true });
  limiter.tryAcquireMany(['secret-a', 'secret-a', 'secret-a', 'secret-b']);
  return limiter;
}

describe('toPrometheus', () => {
  it('gives the same to @prometheus-io/client as to prom-client', async () => {
    const limiter = used();
    const scrape = async (registry) => toPrometheus(limiter, registry) && parseSamples(await registry.metrics());
    const samples = await scrape(new SuccessorRegistry());
    expect([Object.keys(samples).length, samples]).toEqual([8, await scrape(new Registry())]);
  });

  it('gives these samples and types, and no key', async () => {
    const registry = new Registry();
    toPrometheus([used()], registry);
    const text = await registry.metrics();
    const labels = 'limiter="api",scope="process"';
    expect(parseSamples(text)).toEqual({
      [`weirgate_decisions_total{${labels},result="allowed"}`]: 3,
      [`weirgate_decisions_total{${labels},result="denied"}`]: 1,
      [`weirgate_full_table_denials_total{${labels}}`]: 0,
      [`weirgate_evictions_total{${labels}}`]: 0,
      [`weirgate_keys{${labels}}`]: 2,
      [`weirgate_max_keys{${labels}}`]: 50,
      [`weirgate_waiters{${labels}}`]: 0,
      [`weirgate_limit{${labels}}`]: 2,
    });
    const types = [...text.matchAll(/^# TYPE (\w+) (\w+)$/gm)];
    expect(types).toHaveLength(14);
    for (const [, name, type] of types) expect(type).toBe(name.endsWith('_total') ? 'counter' : 'gauge');
  });

  it('works with OpenMetrics, default labels, resetMetrics and a name that needs escaping', async () => {
    const registry = new Registry();
    registry.setContentType(Registry.OPENMETRICS_CONTENT_TYPE as never);
    registry.setDefaultLabels({ app: 'shop' });
    const limiter = used('a"b\n');
    toPrometheus(limiter, registry);
    await registry.metrics();
    limiter.consume('secret-a');
    registry.resetMetrics();
    const text = await registry.metrics();
    expect(text).toContain('# TYPE weirgate_decisions counter\n');
    expect(text).toContain('weirgate_decisions_total{limiter="a\\"b\\n",scope="process",result="denied",app="shop"} 2');
  });

  it('takes more limiters later, each once, and lets each call be undone', async () => {
    const registry = new Registry();
    const names = async () => (await registry.getSingleMetricAsString('weirgate_limit')).match(/(?<=limiter=")\w+/g);
    const [a, b] = [used('a'), used('b')];
    const stops = [toPrometheus([a], registry), toPrometheus(new Set([a, b]), registry)];
    expect(await names()).toEqual(['a', 'b']);
    stops[1]();
    expect(await names()).toEqual(['a']);
    stops[0]();
    expect(registry.getMetricsAsArray()).toEqual([]);
    toPrometheus(b, registry);
    registry.clear();
    toPrometheus(a, registry);
    expect(await names()).toEqual(['a']);
  });

  it('refuses what it cannot report, and registers nothing', () => {
    const registry = new Registry();
    expect(() => toPrometheus([used(), used()], registry)).toThrow(/name of a limiter: 'api'/);
    for (const bad of [undefined, 'api', [used().with({ limit: 1 })], { api: used() }]) {
      expect(() => toPrometheus(bad as never, registry)).toThrow(/Invalid limiter/);
    }
    expect(() => toPrometheus(used(), undefined as never)).toThrow(/Invalid registry/);
    expect(registry.getMetricsAsArray()).toEqual([]);
    new Gauge({ name: 'weirgate_limit', help: 'mine', registers: [registry] });
    expect(() => toPrometheus(used(), registry)).toThrow(/weirgate_limit/);
    expect(registry.getMetricsAsArray()).toHaveLength(1);
  });
});

describe('the figures', () => {
  it.each([
    ['deny', 'full_table_denials_total', 'full'],
    ['evict', 'evictions_total', 'evicted'],
  ] as const)("of a table that is full under '%s'", async (whenFull, metric, field) => {
    const limiter = fixedWindow({ limit: 9, window: '1h', maxKeys: 10, whenFull });
    for (let key = 0; key < 100; key++) limiter.tryAcquire(key);
    expect(limiter.stats()[field]).toBeGreaterThan(0);
    expect((await scraper(limiter)())[`${metric} process`]).toBe(limiter.stats()[field]);
  });

  it('follow permits through every way of taking and returning them', async () => {
    const limiter = concurrency({ limit: 5 });
    const scrape = scraper(limiter);
    const held = async () => (await scrape())['permits_in_flight process'];
    const permit = limiter.tryAcquire('a', 5);
    const grant = reserveAll(['b', 'c'].map((key) => ({ limiter, key })));
    reserveAll(['d', 'a'].map((key) => ({ limiter, key })));
    limiter.tryAcquire('a');
    const waiting = [1, 2].map((cost) => limiter.with({ limit: 4 }).acquire('a', { cost }));
    expect(await scrape()).toMatchObject({ 'permits_in_flight process': 7, 'waiters process': 2 });
    permit?.release();
    permit?.release();
    const granted = await Promise.all(waiting);
    expect(await scrape()).toMatchObject({ 'permits_in_flight process': 5, 'waiters process': 0 });
    grant.cancel();
    granted[0].overloaded();
    expect(await limiter.run('e', held)).toBe(3);
    granted[1].release();
    limiter.update({ limit: 8 });
    expect(await scrape()).toMatchObject({ 'permits_in_flight process': 0, 'limit process': 8 });
  });

  it('count a waiter for the limiter that it waits for now', async () => {
    const clock = manualClock();
    const fast = tokenBucket({ limit: 1, window: '1s', clock });
    const paced = leakyBucket({ limit: 1, window: '1h', capacity: 4, clock });
    const scrapes = [scraper(fast), scraper(paced)];
    const waiters = () => Promise.all(scrapes.map(async (scrape) => (await scrape())['waiters process']));
    fast.consume();
    const controller = new AbortController();
    const { signal } = controller;
    const calls = [acquireAll([{ limiter: fast }, { limiter: paced }], { signal })];
    const ended = Promise.allSettled([...calls, ...[1, 2, 3].map(() => paced.acquire(undefined, { signal }))]);
    expect(await waiters()).toEqual([1, 2]);
    clock.advance(1000);
    await vi.waitFor(async () => expect(await waiters()).toEqual([0, 3]));
    controller.abort();
    await ended;
    expect(await waiters()).toEqual([0, 0]);
  });

  it("include a worker's permits and waiters for as long as it lives", async () => {
    const limiter = concurrency({ limit: 3 });
    const scrape = scraper(limiter);
    const code = `
      const { workerData, parentPort } = require('node:worker_threads');
      const limiter = require('weirgate').attach(workerData);
      for (let call = 0; call < 5; call++) limiter.acquire();
      parentPort.postMessage('ready');`;
    // The second worker gets the seat of the first.
    for (let round = 0; round < 2; round++) {
      const worker = new Worker(code, { eval: true, workerData: limiter.share() });
      onTestFinished(async () => void (await worker.terminate()));
      await once(worker, 'message');
      expect(await scrape()).toMatchObject({ 'permits_in_flight process': 3, 'waiters process': 2 });
      await worker.terminate();
      const none = { 'permits_in_flight process': 0, 'waiters process': 0 };
      await vi.waitFor(async () => expect(await scrape()).toMatchObject(none), 10_000);
    }
  });
});

describe('toOpenTelemetry', () => {
  class Reader extends MetricReader {
    protected async onShutdown() {}
    protected async onForceFlush() {}
  }

  function sdk() {
    const reader = new Reader();
    const meter = new MeterProvider({ readers: [reader] }).getMeter('test');
    async function collect() {
      const { resourceMetrics, errors } = await reader.collect();
      expect(errors).toEqual([]);
      return resourceMetrics.scopeMetrics.flatMap(({ metrics }) => metrics);
    }
    return { meter, collect };
  }

  it('gives these instruments', async () => {
    const { meter, collect } = sdk();
    const permits = concurrency({ name: 'db', limit: 4, maxKeys: 9 });
    permits.tryAcquire();
    toOpenTelemetry([used()], meter);
    toOpenTelemetry(permits, meter);
    const metrics = await collect();
    const rows = metrics.map((metric) => {
      const kind = metric.dataPointType === DataPointType.SUM ? (metric.isMonotonic ? 'counter' : 'sum') : 'gauge';
      return `${metric.descriptor.name} ${kind} ${metric.descriptor.unit} ${metric.dataPoints.map(({ value }) => value)}`;
    });
    expect(rows).toEqual([
      'weirgate.decisions counter {decision} 3,1,1,0',
      'weirgate.full_table_denials counter {decision} 0,0',
      'weirgate.evictions counter {key} 0,0',
      'weirgate.key.usage sum {key} 2,1',
      'weirgate.key.limit sum {key} 50,9',
      'weirgate.permit.usage sum {permit} 1',
      'weirgate.waiter.count sum {call} 0,0',
      'weirgate.limit gauge {cost} 2,4',
    ]);
    expect(metrics[0].dataPoints[1].attributes).toEqual({
      'weirgate.limiter.name': 'api',
      'weirgate.scope': 'process',
      'weirgate.result': 'denied',
    });
  });

  it('reads anew at each collection, until it is stopped', async () => {
    const { meter, collect } = sdk();
    const limiter = used();
    const stop = toOpenTelemetry(limiter, meter);
    const denied = async () => (await collect())[0]?.dataPoints[1].value;
    expect(await denied()).toBe(1);
    limiter.consume('secret-a');
    expect(await denied()).toBe(2);
    stop();
    limiter.consume('secret-a');
    expect(await denied()).not.toBe(3);
    toOpenTelemetry(limiter, meter);
    expect(await denied()).toBe(3);
    expect(() => toOpenTelemetry(used(), meter)).toThrow(/name of a limiter: 'api'/);
    expect(() => toOpenTelemetry(limiter, {} as never)).toThrow(/Invalid meter/);
  });
});
