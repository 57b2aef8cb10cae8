// How each algorithm is kept in Redis.
import type { Kind, Spec } from '../../../model/spec.js';
import bucketRules from './lua/bucket.lua';
import fixedWindow from './lua/fixed-window.lua';
import history from './lua/history.lua';
import permits from './lua/permits.lua';
import sliding from './lua/sliding.lua';

interface RedisAlgorithm {
  readonly lua: string;
  /** For the key's name. It holds all that a stored value's meaning depends on. */
  tag(spec: Spec): string;
  /** The one number that the Lua needs besides the limits and the window. */
  shape?(spec: Spec): number;
}

const bucket = `${history}\n${bucketRules}`;

function fixedWindowTag({ windowMs, alignsToClock, calendar }: Spec): string {
  // Zones are named in any case. Their aliases stay apart, since releases of Node disagree on which name is the main one.
  if (calendar !== undefined) return `f-${calendar.unit}-${calendar.timeZone.toLowerCase()}`;
  return `${alignsToClock ? 'fc' : 'fw'}${windowMs}`;
}

export const REDIS_ALGORITHMS: Readonly<Record<Kind, RedisAlgorithm>> = {
  tokenBucket: { lua: bucket, tag: ({ windowMs }) => `tb${windowMs}` },
  leakyBucket: { lua: bucket, tag: ({ windowMs }) => `lb${windowMs}` },
  fixedWindow: { lua: fixedWindow, tag: fixedWindowTag, shape: ({ alignsToClock }) => Number(alignsToClock) },
  slidingWindow: {
    lua: sliding,
    tag: ({ windowMs, ringLength }) => `sw${windowMs}x${ringLength}`,
    shape: ({ ringLength }) => ringLength,
  },
  slidingLog: { lua: sliding, tag: ({ windowMs }) => `sl${windowMs}` },
  concurrency: { lua: permits, tag: () => 'cc' },
};
