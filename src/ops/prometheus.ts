// Collectors for a prom-client registry. A registry asks only for `get`, so the package need not be imported.
import { invalidArgument } from '../model/input.js';
import { METRICS, type Metric, type Reading, Reported, samplesOf } from './figures.js';

export type Registry = {
  registerMetric(metric: never): unknown;
  getSingleMetric(name: string): unknown;
  removeSingleMetric(name: string): unknown;
};

/** The collectors of one registry share a reading. */
class Scrapes {
  readonly reported = new Reported();
  #readings: Reading[] | undefined;

  /** A registry asks all its collectors before it awaits any. */
  readings(): Reading[] {
    if (this.#readings === undefined) {
      this.#readings = this.reported.read();
      void Promise.resolve().then(() => {
        this.#readings = undefined;
      });
    }
    return this.#readings;
  }
}

class Collector {
  /** An OpenMetrics registry takes `_total` off it. */
  name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge';
  /** How prom-client's `AggregatorRegistry` joins the figures of cluster workers. */
  readonly aggregator: 'min' | 'sum';
  readonly scrapes: Scrapes;
  readonly #metric: Metric;

  constructor(metric: Metric, scrapes: Scrapes) {
    this.name = metric.prometheus;
    this.help = metric.help;
    this.type = metric.kind === 'counter' ? 'counter' : 'gauge';
    this.aggregator = metric.kind === 'gauge' ? 'min' : 'sum';
    this.scrapes = scrapes;
    this.#metric = metric;
  }

  async get() {
    const { name, help, type, aggregator } = this;
    return { name, help, type, aggregator, values: samplesOf(this.#metric, this.scrapes.readings()) };
  }

  /** The figures are the limiter's, and no registry resets them. */
  reset(): void {}
}

export function register(limiters: unknown, registry: Registry): () => void {
  if (typeof registry?.registerMetric !== 'function') {
    throw invalidArgument(
      'registry',
      registry,
      "a Registry of prom-client or @prometheus-io/client, such as its export 'register'",
    );
  }
  const registered = () => METRICS.map(({ prometheus }) => registry.getSingleMetric(prometheus));
  const foreign = registered().findIndex((each) => each !== undefined && !(each instanceof Collector));
  if (foreign >= 0) {
    throw invalidArgument('metric in the registry', METRICS[foreign].prometheus, "none with a name of weirgate's");
  }
  const scrapes = registered().find((each) => each instanceof Collector)?.scrapes ?? new Scrapes();
  const remove = scrapes.reported.add(limiters);
  registered().forEach((each, index) => {
    if (each === undefined) registry.registerMetric(new Collector(METRICS[index], scrapes) as never);
  });
  return () => {
    remove();
    registered().forEach((each, index) => {
      const isIdle = each instanceof Collector && each.scrapes.reported.isEmpty;
      if (isIdle) registry.removeSingleMetric(METRICS[index].prometheus);
    });
  };
}
