// How many keys a limiter really has room for.
import { MAX_BODY_POOLS, POOL_BYTES, POOL_SIZE, RECORD_POOL } from '../../../../assembly/layout.js';
import { ALGORITHMS } from '../../../model/algorithms.js';
import type { Spec } from '../../../model/spec.js';
import type { Kernel } from './kernel.js';

const SAMPLED_CHUNKS = 256;
const ALL_CHUNKS = 2 ** 30;
const BODY_POOLS = Array.from({ length: MAX_BODY_POOLS }, (_, index) => RECORD_POOL + (1 + index) * POOL_BYTES);

/** `maxKeys`, or fewer if records or a log's bodies would run out first, were all keys like the present ones. */
export function roomFor(spec: Spec, kernel: Kernel, ints: Int32Array, keys: number, estimates: boolean): number {
  const sizeOf = (pool: number) => ints[(pool + POOL_SIZE) >> 2];
  const scarce = ALGORITHMS[spec.kind].keepsEntries ? BODY_POOLS : [RECORD_POOL];
  if (scarce.every((pool) => sizeOf(pool) === 0 || sizeOf(pool) >= spec.maxKeys)) return spec.maxKeys;
  const sizes = scarce.map(sizeOf);
  const busy = scarce.map((pool) => kernel.countBusyChunks(pool, estimates ? SAMPLED_CHUNKS : ALL_CHUNKS));
  const rooms = scarce.map((_, index) => {
    // A key may also take a body of the next length.
    const [size, used] = [sizes, busy].map((counts) => counts[index] + (counts[index + 1] ?? 0));
    return busy[index] === 0 ? Infinity : Math.floor((Math.max(keys, used) * size) / used);
  });
  return Math.min(spec.maxKeys, ...rooms);
}
