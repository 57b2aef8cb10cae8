import { invalidOption } from '../input/values.js';
import { CoarseClock, tickerBuffer } from './coarse.js';
import { ManualTime, timeBehind } from './manual.js';
import { PreciseClock, sampleOriginMs } from './precise.js';

/** What another thread needs to read the same time. */
export type ClockHandle =
  | { kind: 'precise'; originMs: number }
  | { kind: 'coarse'; originMs: number; buffer: SharedArrayBuffer }
  | { kind: 'manual'; buffer: SharedArrayBuffer };

export interface Clock {
  readonly handle: ClockHandle;
  readonly canGoBack: boolean;
  /** Unix time. */
  nowMs(): number;
  /** Leaves the time in a seat, for its kernel. */
  readInto(seatFloats: Float64Array, seatWords: BigUint64Array): void;
  /** Calls back, never from within this call, once the time is `dueMs` or later. Returns a way to cancel. */
  alarm(dueMs: number, ring: () => void): () => void;
}

export function openClock(handle: ClockHandle): Clock {
  if (handle.kind === 'manual') return new ManualTime(handle.buffer);
  return handle.kind === 'coarse' ? new CoarseClock(handle) : new PreciseClock(handle);
}

export function parseClock(option: unknown = 'precise'): Clock {
  if (option === 'precise') return openClock({ kind: option, originMs: sampleOriginMs() });
  if (option === 'coarse') return openClock({ kind: option, originMs: sampleOriginMs(), buffer: tickerBuffer });
  const time = timeBehind(option);
  if (time === undefined) throw invalidOption('clock', option, "'precise', 'coarse' or a manualClock()");
  return time;
}
