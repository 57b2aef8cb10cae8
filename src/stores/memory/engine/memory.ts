// Allocates a limiter's memory and fills in its header.
import { randomFillSync } from 'node:crypto';
import * as codes from '../../../../assembly/codes.js';
import * as layout from '../../../../assembly/layout.js';
import { LimiterError } from '../../../model/errors.js';
import type { Kind, Limits, Spec } from '../../../model/spec.js';
import { FRUGAL_KEYS, type Geometry, geometry, PAGE_BYTES } from './geometry.js';
import { ALWAYS_GRANTS, backSeats, grow, MIDDLE_TABLE, openTable, type Reserve, tableFieldsAt } from './growth.js';
import { choosePacking } from './packing.js';
import { storeWide, writeFirstSettings } from './settings.js';
import { bufferOf, type Memory, type Views, viewsOf } from './views.js';

export { bufferOf, isWasmMemory, type Memory, type Views, viewsOf } from './views.js';

export interface Format {
  /** The time on the limiter's clock. */
  nowMs: number;
  reserve?: Reserve | undefined;
}

/** One row of the small table, and two of the middle one. */
const FRONT_STEPS = 3;

const ALGORITHMS: Record<Kind, number> = {
  tokenBucket: codes.TOKEN_BUCKET,
  leakyBucket: codes.LEAKY_BUCKET,
  fixedWindow: codes.FIXED_WINDOW,
  slidingWindow: codes.SLIDING_WINDOW,
  slidingLog: codes.SLIDING_LOG,
  concurrency: codes.PERMITS,
};

/** The size of the memory that `formatMemory` needs: a whole number of WASM pages. */
export function memoryBytes(spec: Spec, layoutVersion?: number): number {
  return geometry(spec, layoutVersion).totalBytes;
}

function wasmMemory(spec: Spec): Memory | undefined {
  const pages = memoryBytes(spec) / PAGE_BYTES;
  try {
    return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  } catch (cause) {
    if (spec.engine === 'wasm') throw unavailable('WASM memory', "Use engine: 'auto' to fall back to JS.", cause);
    return undefined;
  }
}

/** WASM memory where it can be had, even for the JS engine, so that other threads may attach with either. */
function allocate(wanted: Spec): { memory: Memory; spec: Spec } {
  const memory = wasmMemory(wanted);
  if (memory !== undefined) return { memory, spec: wanted };
  // Where WASM exists and gets no memory, address space is short, and one limiter must not take it all.
  const isFrugal = typeof WebAssembly !== 'undefined' && !wanted.isMaxKeysGiven;
  const spec = isFrugal ? { ...wanted, maxKeys: Math.min(wanted.maxKeys, FRUGAL_KEYS) } : wanted;
  try {
    return { memory: new SharedArrayBuffer(memoryBytes(spec)), spec };
  } catch (cause) {
    throw unavailable(`${memoryBytes(spec)} bytes of shared memory`, 'Lower maxKeys.', cause);
  }
}

function unavailable(what: string, advice: string, cause: unknown): LimiterError {
  return new LimiterError('ERR_ENGINE_UNAVAILABLE', `Cannot reserve ${what} (${cause}). ${advice}`, { cause });
}

export function writeGeometry({ ints }: Views, shape: Geometry): void {
  const [records] = shape.pools;
  ints[layout.FIRST_ROW_COUNT >> 2] = shape.smallRows || shape.mainTables[0].rows;
  ints[layout.FRONT_STEPS >> 2] = shape.smallRows && FRONT_STEPS;
  ints[layout.MIDDLE_AT >> 2] = layout.ROWS + shape.smallRows * layout.ROW_BYTES;
  ints[layout.MIDDLE_ROW_COUNT >> 2] = shape.middleRows;
  shape.mainTables.forEach(({ at, rows }, table) => {
    ints[tableFieldsAt(table) >> 2] = at;
    ints[(tableFieldsAt(table) >> 2) + 1] = rows;
  });
  ints[layout.LATER_TABLE_COUNT >> 2] = shape.mainTables.length - 1;
  ints[layout.HAS_NEW_ENCODINGS >> 2] = 1;
  ints[layout.PATH_LENGTHS_AT >> 2] = shape.pathLengthsAt;
  ints[layout.RECORDS_AT >> 2] = records.at - records.chunkBytes;
  ints[layout.RECORD_BYTES >> 2] = records.chunkBytes;
  ints[layout.PLANES_AT >> 2] = shape.planesAt;
  ints[layout.PLANE_BYTES >> 2] = shape.planeBytes;
  ints[layout.EXTRA_AT >> 2] = shape.extraAt;
  shape.pools.forEach(({ at, chunkBytes, size }, index) => {
    const pool = layout.RECORD_POOL + index * layout.POOL_BYTES;
    ints[(pool + layout.POOL_AT) >> 2] = at;
    ints[(pool + layout.POOL_CHUNK_BYTES) >> 2] = chunkBytes;
    ints[(pool + layout.POOL_SIZE) >> 2] = size;
  });
}

export function writeRule({ ints, floats }: Views, spec: Spec, limit: number, nowMs: number): void {
  const { unit, counts } = choosePacking(spec, limit);
  const origin = Math.floor((nowMs * layout.TICKS_PER_MS) / unit) * unit;
  ints[layout.ALGORITHM >> 2] = ALGORITHMS[spec.kind];
  ints[layout.RING_LENGTH >> 2] = spec.ringLength;
  ints[layout.FOLLOWS_CALENDAR >> 2] = Number(spec.calendar !== undefined);
  ints[layout.EVICTS >> 2] = Number(spec.evicts);
  floats[layout.WINDOW_TICKS >> 3] = spec.windowMs * layout.TICKS_PER_MS;
  floats[layout.BLOCK_FOR_TICKS >> 3] = spec.blockForMs * layout.TICKS_PER_MS;
  floats[layout.ORIGIN >> 3] = origin;
  floats[layout.PACK_UNIT >> 3] = unit;
  floats[layout.PACK_COUNTS >> 3] = counts;
  storeWide(floats, layout.PACK_BASE >> 3, BigInt(limit) * BigInt(origin));
}

/** Makes a limiter of zeroed memory. False if `reserve` refuses what a limiter needs to begin with. */
export function formatMemory(memory: Memory, spec: Spec, limits: Limits, format: Format): boolean {
  const { reserve = ALWAYS_GRANTS } = format;
  const shape = geometry(spec);
  const views = viewsOf(bufferOf(memory));
  if (!reserve(0, layout.SEATS)) return false;
  writeGeometry(views, shape);
  if (shape.smallRows > 0) views.ints[layout.OPEN_TABLES >> 2] = MIDDLE_TABLE;
  const hasRows =
    shape.smallRows > 0 ? reserve(layout.ROWS, views.ints[layout.MIDDLE_AT >> 2]) : openTable(views, 0, reserve);
  if (!(hasRows && backSeats(views, 1, reserve) && grow(views, layout.RECORD_POOL, reserve))) return false;
  if (spec.track && !reserve(shape.extraAt, shape.totalBytes)) return false;
  writeRule(views, spec, limits.limit, format.nowMs);
  randomFillSync(new Uint8Array(bufferOf(memory), layout.SECRET, layout.SECRET_BYTES));
  writeFirstSettings(views, limits);
  return true;
}

/** The spec that it gives back has the room that was to be had. */
export function createMemory(wanted: Spec, limits: Limits, nowMs: number): { memory: Memory; spec: Spec } {
  const { memory, spec } = allocate(wanted);
  formatMemory(memory, spec, limits, { nowMs });
  return { memory, spec };
}
