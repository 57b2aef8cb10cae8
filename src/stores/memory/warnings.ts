// When a limit is not held as its author meant it, or an innocent caller is refused.
import { holdsPermits } from '../../model/algorithms.js';
import { titleOf } from '../../model/spec.js';
import { warnOnce } from '../../model/warnings.js';
import type { HandleData } from './handle.js';

export function warnOfFullTable({ id, spec }: HandleData): void {
  const busy = holdsPermits(spec) ? 'keys that hold permits' : 'keys whose use still counts';
  const message = `${titleOf(spec)} refused a key because its table is full of ${busy}.`;
  warnOnce('WEIRGATE_TABLE_FULL', id, `${message} Raise maxKeys (${spec.maxKeys}). stats().full counts these.`);
}

export function warnOfEviction({ id, spec }: HandleData): void {
  const message = `${titleOf(spec)} forgot a key's use because its table is full.`;
  warnOnce('WEIRGATE_EVICTED', id, `${message} Raise maxKeys (${spec.maxKeys}). stats().evicted counts these.`);
}
