// Looks for damage in a file that nobody has open, before the kernel trusts it. A live file has no checksum, so this
// checks that its parts agree with each other.
import * as layout from '../../../../assembly/layout.js';
import { MAX_COUNT, MAX_TIME_MS } from '../../../model/input.js';
import { geometry } from '../engine/geometry.js';
import { MIDDLE_TABLE } from '../engine/growth.js';
import { writeGeometry, writeRule } from '../engine/memory.js';
import { seatAddress } from '../engine/seats.js';
import { bufferIndex } from '../engine/settings.js';
import { viewsOf } from '../engine/views.js';
import type { HostFile } from './file.js';
import { DamagedFile } from './unavailable.js';

// A cell's word, as in assembly/table/cell.ts.
const KIND_SHIFT = 18;
const RECORDED = 3;
const RECORD_MASK = 2 ** 24 - 1;

function isWhole(value: number, most: number): boolean {
  return Number.isInteger(value) && value >= 0 && value <= most;
}

function hasSoundHeader({ description: { spec, layoutVersion }, views: { ints, floats } }: HostFile): boolean {
  const shape = geometry(spec, layoutVersion);
  const expected = viewsOf(new SharedArrayBuffer(layout.SECRET));
  writeGeometry(expected, shape);
  writeRule(expected, spec, 0, 0);
  const agrees = (from: number, to: number) =>
    expected.ints.subarray(from >> 2, to >> 2).every((value, index) => value === ints[(from >> 2) + index]);
  const isPoolSound = ({ size }: { size: number }, index: number) => {
    const pool = layout.RECORD_POOL + index * layout.POOL_BYTES;
    const [handedOut, backed] = [layout.POOL_HANDED_OUT, layout.POOL_BACKED].map((field) => ints[(pool + field) >> 2]);
    return (
      agrees(pool + layout.POOL_AT, pool + layout.POOL_SIZE + 4) && isWhole(backed, size) && isWhole(handedOut, backed)
    );
  };
  return (
    agrees(layout.WINDOW_TICKS, layout.ORIGIN) &&
    agrees(layout.ALGORITHM, layout.EVICTS) &&
    shape.pools.every(isPoolSound) &&
    isWhole(ints[layout.OPEN_TABLES >> 2] - MIDDLE_TABLE, shape.mainTables.length + 1) &&
    isWhole(floats[layout.NOW >> 3], MAX_TIME_MS * layout.TICKS_PER_MS) &&
    floats.subarray(layout.SECRET >> 3, (layout.SECRET + layout.SECRET_BYTES) >> 3).every((random) => random !== 0)
  );
}

function hasSoundSeats({ views: { ints, floats } }: HostFile): boolean {
  const seats = ints[(layout.RECORD_POOL + layout.POOL_SEATS) >> 2];
  if (seats === 0 || !isWhole(seats, layout.SEAT_COUNT)) return false;
  for (let seat = 0; seat < layout.SEAT_COUNT; seat++) {
    const holder = ints[(layout.SEAT_OWNERS >> 2) + 2 * seat];
    if (holder === 0) continue;
    if (seat >= seats || (holder & (layout.SEAT_COUNT - 1)) !== seat) return false;
    const at = seatAddress(seat);
    // Its first owner may have been killed before it moved in.
    const ownHolder = ints[(at + layout.HOLDER) >> 2] || (holder >>> 8 <= 2 && seat > 0 ? holder : -1 - seat);
    if ((ownHolder & (layout.SEAT_COUNT - 1)) !== seat || !isWhole(floats[(at + layout.ALLOWED_COUNT) >> 3], 2 ** 53))
      return false;
  }
  const settingsAt = bufferIndex(ints[layout.SETTINGS_WORD >> 2]);
  return settingsAt < seatAddress(seats) >> 3 && isWhole(floats[settingsAt], MAX_COUNT);
}

/** A cell that has a record must be the one that the record names. */
function hasSoundCells({ views: { ints }, description: { spec, layoutVersion } }: HostFile): boolean {
  const tables = ints[layout.OPEN_TABLES >> 2];
  const last = geometry(spec, layoutVersion).mainTables[tables - 1];
  const frontEnd = ints[(tables === MIDDLE_TABLE ? layout.MIDDLE_AT : layout.MAIN_AT) >> 2];
  const end = last ? last.at + last.rows * layout.ROW_BYTES : frontEnd;
  const [recordsAt, recordBytes] = [ints[layout.RECORDS_AT >> 2], ints[layout.RECORD_BYTES >> 2]];
  const records = ints[(layout.RECORD_POOL + layout.POOL_HANDED_OUT) >> 2];
  for (let row = layout.ROWS; row < end; row += layout.ROW_BYTES) {
    for (let cell = row; cell < row + layout.CELL_WORD; cell += layout.CELL_STEP) {
      const high = ints[(cell + layout.CELL_WORD + 4) >> 2];
      if (high <= 0) continue;
      const record = ints[(cell + layout.CELL_WORD) >> 2] & RECORD_MASK;
      if (record > records) return false;
      const isRecorded = ((high >> KIND_SHIFT) & 3) === RECORDED;
      if (isRecorded && ints[(recordsAt + record * recordBytes + layout.CHUNK_CELL) >> 2] !== cell) return false;
    }
  }
  return true;
}

export function checkBody(file: HostFile): void {
  const unusedSince = file.unusedSince();
  if (unusedSince === undefined || (hasSoundHeader(file) && hasSoundSeats(file) && hasSoundCells(file))) return;
  // If another has begun to use it, this may only have seen a change half made.
  if (file.unusedSince() === unusedSince) throw new DamagedFile(file.path, 'its parts do not agree');
}
