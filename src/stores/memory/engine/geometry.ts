// How much address space a limiter takes, and where its parts begin.
import * as layout from '../../../../assembly/layout.js';
import { ALGORITHMS, holdsPermits } from '../../../model/algorithms.js';
import type { Kind, Spec } from '../../../model/spec.js';
import { TRACKING_BYTES } from '../tracking/area.js';

export const PAGE_BYTES = 65536;
/** Addresses are signed 32-bit integers. */
const MAX_BYTES = 2 ** 31 - PAGE_BYTES;
/** A cell names its record in 24 bits. */
export const MAX_KEYS = 10_000_000;
/** Kept free for the area of `track`, and for rounding. */
const MAX_EXTRA_BYTES = 4 * 2 ** 20;

/** The main tables are sized so that a limiter opens the next one only past each of these numbers of keys. */
const KEYS_BEFORE_NEXT_TABLE = [1_000_000, 3_000_000];
/** What is left over for a table smaller than this goes to the one before it. */
const LEAST_TABLE_KEYS = 100_000;
/** The default where a process may reserve only so much address space. */
export const FRUGAL_KEYS = KEYS_BEFORE_NEXT_TABLE[0];
/** Each key has room for the permits of 256 threads, which makes it large. */
const DEFAULT_PERMIT_KEYS = 100_000;
/** A sliding log has as much again for its bodies. */
const DEFAULT_BYTES = 512 * 2 ** 20;
/** Of DEFAULT_BYTES, for a bucket. */
const DEFAULT_HISTORIES = 1_000_000;
const LEAST_BODY_BYTES = 256 * 2 ** 20;

const CELLS_PER_KEY = 1.5;
/** Where the usual number would not fit in MAX_BYTES. */
const LEAST_CELLS_PER_KEY = 1.25;
const BYTES_PER_CELL = (layout.ROW_BYTES + 4) / layout.CELLS_PER_ROW;
/** The two tables in front of the main ones, of 0.5 and 2.5 MiB. A limiter has them if they could not hold its keys. */
const [SMALL_ROWS, MIDDLE_ROWS] = [8192, 40_960];
const FRONT_ROWS = SMALL_ROWS + MIDDLE_ROWS;
/** A seat holds up to three. The rest make sure that some are free. */
const RECORDS_BEYOND_CELLS = 4 * layout.SEAT_COUNT;

const MOST_STAMPS_IN_RECORD = 7;
const SHORTEST_BODY = 16;
/** Of the bytes for bodies, where there are too few for every key to have any. The longest bodies get the rest. */
const SHARE_OF_SHORTER_BODIES = 0.5;

export type Shape = Pick<Spec, 'kind' | 'ringLength' | 'maxKeys' | 'isMaxKeysGiven' | 'track'>;

export interface Pool {
  at: number;
  chunkBytes: number;
  size: number;
}

export interface Geometry {
  /** Both 0 if there is only a main table. */
  smallRows: number;
  middleRows: number;
  mainTables: { at: number; rows: number }[];
  pathLengthsAt: number;
  /** That of records, then those of bodies or that of histories. */
  pools: Pool[];
  planesAt: number;
  planeBytes: number;
  extraAt: number;
  totalBytes: number;
}

function recordBytesOf(kind: Kind, ringLength: number): number {
  return {
    tokenBucket: layout.TOKEN_BUCKET_BYTES,
    leakyBucket: layout.LEAKY_BUCKET_BYTES,
    fixedWindow: layout.FIXED_WINDOW_BYTES,
    slidingWindow: layout.SLIDING_WINDOW_BYTES + ringLength * 8,
    // The newest stamp of a log has a field of its own.
    slidingLog: layout.SLIDING_LOG_BYTES + Math.max(0, Math.min(ringLength - 1, MOST_STAMPS_IN_RECORD)) * 8,
    concurrency: layout.PERMITS_BYTES,
  }[kind];
}

function planesOf(kind: Kind): number {
  return holdsPermits({ kind }) ? layout.SEAT_COUNT - layout.HOLDINGS_IN_RECORD : 0;
}

/** Shortest first. The longest holds a full log with a quarter to spare. */
function bodyLengthsOf(kind: Kind, ringLength: number): number[] {
  if (!ALGORITHMS[kind].keepsEntries || ringLength - 1 <= MOST_STAMPS_IN_RECORD) return [];
  const lengths = [ringLength + (ringLength >> 2)];
  while (lengths[0] >= 4 * SHORTEST_BODY) lengths.unshift(lengths[0] >> 2);
  return lengths[0] >= 1.5 * SHORTEST_BODY ? [SHORTEST_BODY, ...lengths] : lengths;
}

/** How many cells fit in `bytes`, each with a record. */
function cellsThatFit(kind: Kind, ringLength: number, bytes: number): number {
  const perRecord = recordBytesOf(kind, ringLength) + planesOf(kind) * layout.HOLDING_BYTES;
  const fixed = layout.ROWS + MAX_EXTRA_BYTES + RECORDS_BEYOND_CELLS * perRecord;
  return Math.floor((bytes - fixed) / (BYTES_PER_CELL + perRecord));
}

function mostCells(kind: Kind, ringLength: number): number {
  return cellsThatFit(kind, ringLength, MAX_BYTES - (bodyLengthsOf(kind, ringLength).length && LEAST_BODY_BYTES));
}

/** The largest `maxKeys` that fits in the 2 GiB that a limiter can have. */
export function mostKeys(kind: Kind, ringLength: number): number {
  return Math.min(MAX_KEYS, Math.floor(mostCells(kind, ringLength) / LEAST_CELLS_PER_KEY));
}

/** Whether a plain key needs no record. */
export function packsKeys(kind: Kind): boolean {
  return ALGORITHMS[kind].frees === 'evenly' || ALGORITHMS[kind].endsAtOnce === true;
}

export function defaultMaxKeys(kind: Kind, ringLength: number): number {
  // Their cells take half of DEFAULT_BYTES, and records for some of them the rest.
  if (packsKeys(kind)) return MAX_KEYS;
  const fitting = Math.floor(cellsThatFit(kind, ringLength, DEFAULT_BYTES) / CELLS_PER_KEY);
  if (holdsPermits({ kind })) return Math.min(fitting, DEFAULT_PERMIT_KEYS);
  // The tables in front hold fewer keys for their cells.
  return Math.min(MAX_KEYS, Math.max(fitting - FRONT_ROWS, Math.min(fitting, FRUGAL_KEYS)));
}

/** Double hashing visits every row only if no step divides their number. */
function nearestPrime(from: number, direction: 1 | -1): number {
  for (let divisor = 2; divisor * divisor <= from; divisor++) {
    if (from % divisor === 0) return nearestPrime(from + direction, direction);
  }
  return from;
}

function roundUp(bytes: number, unit: number): number {
  return Math.ceil(bytes / unit) * unit;
}

function endOf({ at, chunkBytes, size }: Pool): number {
  return at + chunkBytes * size;
}

function addBodyPools(pools: Pool[], lengths: number[], mostBodies: number, budgetBytes: number): void {
  const endsAt = endOf(pools[0]) + budgetBytes;
  lengths.forEach((length, index) => {
    const at = endOf(pools[index]);
    const chunkBytes = layout.BODY_STAMPS + length * 8;
    const isLongest = index === lengths.length - 1;
    const bytes = isLongest ? endsAt - at : (budgetBytes * SHARE_OF_SHORTER_BODIES) / (lengths.length - 1);
    pools.push({ at, chunkBytes, size: Math.min(mostBodies, Math.floor(bytes / chunkBytes)) });
  });
}

/** `keySteps` are the numbers of keys at which one main table hands over to the next. */
function mainTablesOf({ kind, ringLength, maxKeys }: Shape, frontRows: number, keySteps: number[]) {
  const tables: Geometry['mainTables'] = [];
  let at = layout.ROWS + frontRows * layout.ROW_BYTES;
  let rowsLeft = Math.floor(mostCells(kind, ringLength) / layout.CELLS_PER_ROW) - frontRows;
  // By the time a main table is at its load, those in front hold well over half as many keys as they have cells.
  let keysBefore = (frontRows * layout.CELLS_PER_ROW) / 2;
  const fittingKeys = Math.min(maxKeys, (rowsLeft * layout.CELLS_PER_ROW) / CELLS_PER_KEY);
  for (const keys of [...keySteps.filter((step) => step + LEAST_TABLE_KEYS <= fittingKeys), maxKeys]) {
    const wanted = nearestPrime(
      Math.max(2, Math.ceil(((keys - keysBefore) * CELLS_PER_KEY) / layout.CELLS_PER_ROW)),
      1,
    );
    const rows = wanted <= rowsLeft ? wanted : nearestPrime(rowsLeft, -1);
    tables.push({ at, rows });
    at += rows * layout.ROW_BYTES;
    rowsLeft -= rows;
    keysBefore = keys;
  }
  return tables;
}

export function geometry(shape: Shape, layoutVersion: number = layout.LAYOUT_VERSION): Geometry {
  const { kind, ringLength, maxKeys, isMaxKeysGiven, track } = shape;
  const isOldest = layoutVersion === layout.OLDEST_LAYOUT_VERSION;
  const [smallRows, middleRows] = maxKeys > FRONT_ROWS * layout.CELLS_PER_ROW ? [SMALL_ROWS, MIDDLE_ROWS] : [0, 0];
  const mainTables = mainTablesOf(shape, smallRows + middleRows, isOldest ? [] : KEYS_BEFORE_NEXT_TABLE);
  const mainRows = mainTables.reduce((sum, { rows }) => sum + rows, 0);
  const cells = (smallRows + middleRows + mainRows) * layout.CELLS_PER_ROW;
  const pathLengthsAt = mainTables[0].at + mainRows * layout.ROW_BYTES;

  const recordsAt = roundUp(pathLengthsAt + mainRows * 4, layout.ROW_BYTES);
  const recordBytes = recordBytesOf(kind, ringLength);
  const hasHistories = ALGORITHMS[kind].frees === 'evenly' && !isOldest;
  const historyBytes = hasHistories ? DEFAULT_HISTORIES * layout.HISTORY_BYTES : 0;
  const fittingRecords = Math.floor((DEFAULT_BYTES - MAX_EXTRA_BYTES - recordsAt - historyBytes) / recordBytes);
  const mostRecords = packsKeys(kind) && !isMaxKeysGiven ? fittingRecords : Infinity;
  const records = { at: recordsAt, chunkBytes: recordBytes, size: Math.min(cells + RECORDS_BEYOND_CELLS, mostRecords) };
  const pools = [records];
  const bytesLeft = MAX_BYTES - MAX_EXTRA_BYTES / 2 - 2 * PAGE_BYTES - endOf(records);
  const bodyBytes = isMaxKeysGiven ? bytesLeft : Math.min(bytesLeft, DEFAULT_BYTES);
  addBodyPools(pools, bodyLengthsOf(kind, ringLength), cells + layout.SEAT_COUNT, bodyBytes);
  if (hasHistories) {
    const size = Math.min(
      1 + records.size,
      Math.floor((isMaxKeysGiven ? bytesLeft : historyBytes) / layout.HISTORY_BYTES),
    );
    pools.push({ at: roundUp(endOf(records), layout.HISTORY_BYTES), chunkBytes: layout.HISTORY_BYTES, size });
  }

  const planesAt = endOf(pools[pools.length - 1]);
  const planeBytes = planesOf(kind) && (1 + records.size) * layout.HOLDING_BYTES;
  const extraAt = roundUp(planesAt + planesOf(kind) * planeBytes, PAGE_BYTES);
  const totalBytes = extraAt + roundUp(track ? TRACKING_BYTES : 0, PAGE_BYTES);
  return { smallRows, middleRows, mainTables, pathLengthsAt, pools, planesAt, planeBytes, extraAt, totalBytes };
}
