// The engine's answers to what its kernel asks in the middle of a call.
import { ALGORITHM, TICKS_PER_MS } from '../../../../assembly/layout.js';
import { periodEndMs } from '../../../clock/calendar.js';
import type { Spec } from '../../../model/spec.js';
import { ALWAYS_GRANTS, grow, openTable, type Reserve } from './growth.js';
import type { Imports } from './js/imports.js';
import { copySettingsToSeat } from './settings.js';
import type { Views } from './views.js';

/** The callbacks run in the middle of a call, so they must not use this or any other limiter. */
export interface EngineOptions {
  /** Names this thread among all that can reach the memory. By default its thread id. */
  ownerId?: number | undefined;
  reserve?: Reserve | undefined;
  /** Called at this engine's first refusal for want of room. */
  onFull?: (() => void) | undefined;
  /** Called at this engine's first eviction. */
  onEviction?: (() => void) | undefined;
}

function once(callback: (() => void) | undefined): () => void {
  let pending = callback;
  return () => {
    const due = pending;
    pending = undefined;
    due?.();
  };
}

export function importsFor({ calendar }: Spec, views: Views, seatAt: number, options: EngineOptions): Imports {
  const { reserve = ALWAYS_GRANTS } = options;
  return {
    seat: seatAt,
    algorithm: views.ints[ALGORITHM >> 2],
    refreshSettings: () => copySettingsToSeat(views, seatAt),
    periodEnd: (nowTicks) =>
      calendar ? periodEndMs(calendar, Math.floor(nowTicks / TICKS_PER_MS)) * TICKS_PER_MS : Infinity,
    openTable: (table) => Number(openTable(views, table, reserve)),
    grow: (pool) => Number(grow(views, pool, reserve)),
    reportFull: once(options.onFull),
    reportEviction: once(options.onEviction),
  };
}
