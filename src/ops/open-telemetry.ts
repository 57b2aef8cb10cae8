// Observable instruments on an OpenTelemetry meter.
import { invalidArgument } from '../model/input.js';
import { METRICS, Reported, samplesOf } from './figures.js';

type Create = (name: string, options: { description: string; unit: string }) => unknown;
type Observer = { observe(instrument: unknown, value: number, attributes: Record<string, string>): void };

export type Meter = {
  createObservableCounter: Create;
  createObservableUpDownCounter: Create;
  createObservableGauge: Create;
  addBatchObservableCallback(callback: never, instruments: never): unknown;
  removeBatchObservableCallback(callback: never, instruments: never): unknown;
};

const FACTORIES = {
  counter: 'createObservableCounter',
  sum: 'createObservableUpDownCounter',
  gauge: 'createObservableGauge',
} as const;

const ATTRIBUTES = {
  limiter: 'weirgate.limiter.name',
  policy: 'weirgate.policy.name',
  scope: 'weirgate.scope',
  result: 'weirgate.result',
};

const observed = new WeakMap<Meter, { reported: Reported; stop(): void }>();

function start(meter: Meter, reported: Reported): () => void {
  const instruments = METRICS.map(({ kind, openTelemetry, help, unit }) =>
    meter[FACTORIES[kind]](openTelemetry, { description: help, unit }),
  );
  function collect(observer: Observer): void {
    const readings = reported.read();
    METRICS.forEach((metric, index) => {
      for (const { labels, value } of samplesOf(metric, readings)) {
        const attributes = Object.entries(labels).map(([label, text]) => [
          ATTRIBUTES[label as keyof typeof labels],
          text,
        ]);
        observer.observe(instruments[index], value, Object.fromEntries(attributes));
      }
    });
  }
  meter.addBatchObservableCallback(collect as never, instruments as never);
  return () => meter.removeBatchObservableCallback(collect as never, instruments as never);
}

export function observe(limiters: unknown, meter: Meter): () => void {
  if (typeof meter?.addBatchObservableCallback !== 'function') {
    throw invalidArgument('meter', meter, "a Meter of OpenTelemetry, such as metrics.getMeter('weirgate')");
  }
  const reported = observed.get(meter)?.reported ?? new Reported();
  const remove = reported.add(limiters);
  if (!observed.has(meter)) observed.set(meter, { reported, stop: start(meter, reported) });
  return () => {
    remove();
    const current = observed.get(meter);
    if (!current?.reported.isEmpty) return;
    current.stop();
    observed.delete(meter);
  };
}
