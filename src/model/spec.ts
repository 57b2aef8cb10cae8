export type Kind = 'tokenBucket' | 'leakyBucket' | 'fixedWindow' | 'slidingWindow' | 'slidingLog' | 'concurrency';
export type EngineChoice = 'auto' | 'wasm' | 'js';

export interface Calendar {
  unit: 'day' | 'week' | 'month' | 'year';
  /** An IANA name, as it was given. */
  timeZone: string;
}

/** What never changes about a limiter. */
export interface Spec {
  kind: Kind;
  name: string;
  /** False if the name is only the fallback. */
  isNamed: boolean;
  /** With a calendar, the usual length of its period. */
  windowMs: number;
  calendar: Calendar | undefined;
  alignsToClock: boolean;
  /** The segments of a sliding window, the `maxLimit` of a sliding log, else 0. */
  ringLength: number;
  blockForMs: number;
  /** Set if the limit in force moves between `min` and the limit, by how long permits are held. */
  adaptive?: { min: number } | undefined;
  /** Set if the text of denied and blocked keys is kept. */
  track?: true | undefined;
  evicts: boolean;
  maxKeys: number;
  /** False if `maxKeys` is the default. */
  isMaxKeysGiven: boolean;
  maxWaiting: number;
  engine: EngineChoice;
}

/** Where a field of the spec is not named as its option is. */
export const OPTION_NAMES: Partial<Record<keyof Spec, string>> = {
  kind: 'algorithm',
  windowMs: 'window',
  alignsToClock: 'align',
  ringLength: 'maxLimit',
  blockForMs: 'blockFor',
  evicts: 'whenFull',
  isMaxKeysGiven: 'maxKeys',
};

/** What `update` can change. */
export interface Limits {
  limit: number;
  /** The burst or capacity. Undefined follows the limit. */
  capacity: number | undefined;
}

/** The numbers that a call is judged by in place of the limiter's own. Undefined ones are the limiter's. */
export interface View {
  readonly limit: number | undefined;
  readonly capacity: number | undefined;
  readonly resetAtMs: number | undefined;
}

/** How messages name a limiter. */
export function titleOf({ name }: Spec): string {
  return `Limiter ${JSON.stringify(name)}`;
}
