// A limiter's address space is fixed, and it begins to use that a step at a time. Where a file lies under the memory,
// touching a page that the file system cannot supply would kill the process. So each step is asked for first, and only
// then made known in the header. Asking twice is harmless, so threads may race here, or be killed.
import * as layout from '../../../../assembly/layout.js';
import type { Views } from './views.js';

/** Puts memory behind a range of bytes, which need not be whole pages. False if there is none to be had now. */
export type Reserve = (fromByte: number, toByte: number) => boolean;

export const ALWAYS_GRANTS: Reserve = () => true;

const LEAST_STEP_BYTES = 65536;
/** A step adds at least this share of what a pool has. */
const STEP_SHARE = 1 / 8;

export function seatsInUse(ints: Int32Array): number {
  return Atomics.load(ints, (layout.RECORD_POOL + layout.POOL_SEATS) >> 2);
}

/** Where the header has a main table's address, and after that its number of rows. */
export function tableFieldsAt(table: number): number {
  return table === 0 ? layout.MAIN_AT : layout.LATER_TABLES + (table - 1) * layout.TABLE_FIELDS_BYTES;
}

/** As a table's number. */
export const MIDDLE_TABLE = -1;

function reserveMainTable(ints: Int32Array, table: number, reserve: Reserve): boolean {
  const at = ints[tableFieldsAt(table) >> 2];
  const rows = ints[(tableFieldsAt(table) >> 2) + 1];
  const lengthsAt = ints[layout.PATH_LENGTHS_AT >> 2] + ((at - ints[layout.MAIN_AT >> 2]) / layout.ROW_BYTES) * 4;
  return reserve(at, at + rows * layout.ROW_BYTES) && reserve(lengthsAt, lengthsAt + rows * 4);
}

/** The tables before it must be open. */
export function openTable({ ints }: Views, table: number, reserve: Reserve): boolean {
  const isReserved =
    table === MIDDLE_TABLE
      ? reserve(ints[layout.MIDDLE_AT >> 2], ints[layout.MAIN_AT >> 2])
      : reserveMainTable(ints, table, reserve);
  if (!isReserved) return false;
  Atomics.compareExchange(ints, layout.OPEN_TABLES >> 2, table, table + 1);
  return true;
}

/** A key's permits have one holding for each seat at most. So the planes grow with both the records and the seats. */
function reservePlanes(ints: Int32Array, records: number, seats: number, reserve: Reserve): boolean {
  const planeBytes = ints[layout.PLANE_BYTES >> 2];
  for (let plane = 0; planeBytes > 0 && plane < seats - layout.HOLDINGS_IN_RECORD; plane++) {
    const at = ints[layout.PLANES_AT >> 2] + plane * planeBytes;
    if (!reserve(at, at + (1 + records) * layout.HOLDING_BYTES)) return false;
  }
  return true;
}

/** Backs at least so many of a pool's chunks and, if it is the pool of records, so many seats. */
function back(
  { ints, words }: Views,
  pool: number,
  leastChunks: number,
  leastSeats: number,
  reserve: Reserve,
): boolean {
  const chunkAt = (index: number) =>
    ints[(pool + layout.POOL_AT) >> 2] + index * ints[(pool + layout.POOL_CHUNK_BYTES) >> 2];
  const seatAt = (index: number) => layout.SEATS + index * layout.SEAT_BYTES;
  while (true) {
    const word = Atomics.load(words, (pool + layout.POOL_BACKED) >> 3);
    const [hadChunks, hadSeats] = [Number(word & 0xffffffffn), Number(word >> 32n)];
    const [chunks, seats] = [Math.max(hadChunks, leastChunks), Math.max(hadSeats, leastSeats)];
    if (chunks === hadChunks && seats === hadSeats) return true;
    if (chunks > hadChunks && !reserve(chunkAt(hadChunks), chunkAt(chunks))) return false;
    if (seats > hadSeats && !reserve(seatAt(hadSeats), seatAt(seats))) return false;
    if (!reservePlanes(ints, chunks, seats, reserve)) return false;
    Atomics.compareExchange(words, (pool + layout.POOL_BACKED) >> 3, word, (BigInt(seats) << 32n) | BigInt(chunks));
  }
}

export function backSeats(views: Views, seats: number, reserve: Reserve): boolean {
  return back(views, layout.RECORD_POOL, 0, seats, reserve);
}

/** Backs a pool's next chunk. */
export function grow(views: Views, pool: number, reserve: Reserve): boolean {
  const field = (offset: number) => Atomics.load(views.ints, (pool + offset) >> 2);
  const handedOut = field(layout.POOL_HANDED_OUT);
  const step = Math.ceil(Math.max(LEAST_STEP_BYTES / field(layout.POOL_CHUNK_BYTES), handedOut * STEP_SHARE));
  const size = field(layout.POOL_SIZE);
  return handedOut < size && back(views, pool, Math.min(size, handedOut + step), 0, reserve);
}
