import type { Clock, ClockHandle } from '../model/clock.js';
import { invalidOption } from '../model/input.js';
import { RUNTIME } from '../model/runtime.js';
import { AlignedClock } from './aligned.js';
import { CoarseClock, tickerBuffer } from './coarse.js';
import { InProcessClock } from './in-process.js';
import { ManualTime, timeBehind } from './manual.js';
import { PreciseClock, sampleOriginMs } from './precise.js';

export function openRealClock(handle: Exclude<ClockHandle, { kind: 'manual' }>, originMs: Float64Array): Clock {
  if (handle.kind === 'aligned') return new AlignedClock(handle, originMs);
  return handle.kind === 'coarse' ? new CoarseClock(handle, originMs) : new PreciseClock(handle, originMs);
}

export function openClock(handle: ClockHandle): Clock {
  if (handle.kind === 'manual') return new ManualTime(handle.buffer);
  if (handle.movedOrigin === undefined) return openRealClock(handle, Float64Array.of(handle.originMs));
  const originMs = new Float64Array(handle.movedOrigin);
  return new InProcessClock(openRealClock(handle, originMs), originMs, handle.originMs);
}

function newHandle(kind: 'precise' | 'coarse'): ClockHandle {
  const common = { originMs: sampleOriginMs(), movedOrigin: new SharedArrayBuffer(8) };
  // A ticker there would have a clock of its own too, and a precise time is a coarse one.
  if (RUNTIME !== 'Node') return { kind: 'aligned', buffer: new SharedArrayBuffer(8), ...common };
  return kind === 'coarse' ? { kind, buffer: tickerBuffer, ...common } : { kind, ...common };
}

/** The clock of a new in-process limiter. */
export function parseClock(option: unknown = 'precise'): Clock {
  if (option === 'precise' || option === 'coarse') {
    const clock = openClock(newHandle(option));
    clock.restart?.();
    return clock;
  }
  const time = timeBehind(option);
  if (time === undefined) throw invalidOption('clock', option, "'precise', 'coarse' or a manualClock()");
  return time;
}
