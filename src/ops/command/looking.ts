// The commands that show a whole app or limiter.
import type { HostApp } from '../../limiters/host-app.js';
import { blockedOf, topOf } from '../../limiters/tracking.js';
import type { TrackedKey } from '../../model/types.js';
import type { MemoryStore } from '../../stores/memory/store.js';
import type { Request } from './arguments.js';
import { EXIT, Failure } from './failure.js';
import { backsRedis, noSuchApp, withStore } from './finding.js';
import { type Column, durationText, keyText, numberText, quoted, type Result, table, windowText } from './text.js';

/** The key comes last, so that its width, which a client chooses, moves no other column. */
const KEY_COLUMNS: Column<TrackedKey>[] = [
  ['DENIED', 'right', ({ denied }) => numberText(denied)],
  ['BLOCKED FOR', 'right', ({ blockedForMs }) => durationText(blockedForMs)],
  ['KEY', 'left', keyText],
];

export function list(app: HostApp): Result {
  const describe = (store: MemoryStore) => {
    const { bytes: _, ...stats } = store.stats();
    // Its figures are only those of outages.
    const unknown = backsRedis(store) && { keys: undefined, allowed: undefined, denied: undefined };
    return { ...stats, ...unknown, track: store.spec.track === true, backsRedis: backsRedis(store) };
  };
  const rows = app.list().flatMap((listing) => {
    const details = app.visit(listing.name, describe);
    return details ? { ...listing, ...details } : [];
  });
  if (rows.length === 0) throw noSuchApp(app);
  const notesOf = (row: (typeof rows)[number]) =>
    [row.track && 'tracked', row.backsRedis && 'backs Redis', !row.isOpen && 'not open'].filter(Boolean).join(', ');
  const text = table(
    [
      ['LIMITER', 'left', ({ name }) => quoted(name)],
      ['ALGORITHM', 'left', ({ algorithm }) => algorithm],
      ['LIMIT', 'right', ({ limit }) => numberText(limit)],
      ['WINDOW', 'right', windowText],
      ['KEYS', 'right', ({ keys }) => numberText(keys)],
      ['ALLOWED', 'right', ({ allowed }) => numberText(allowed)],
      ['DENIED', 'right', ({ denied }) => numberText(denied)],
      [
        'SAVED',
        'right',
        ({ savedAt }) => (savedAt ? `${durationText(Math.max(1, Date.now() - savedAt.getTime()))} ago` : '-'),
      ],
      ['NOTES', 'left', notesOf],
    ],
    rows,
  );
  return { data: rows, text };
}

function withTracked<T extends object>(app: HostApp, name: string, work: (store: MemoryStore) => T): T {
  return withStore(app, name, (store) => {
    if (store.spec.track) return work(store);
    const advice = 'Give it track: true, which applies once all its processes have stopped.';
    throw new Failure(EXIT.failed, `${quoted(name)} does not keep the text of its keys. ${advice}`);
  });
}

export function top(app: HostApp, { operands, options }: Request): Result {
  const keys = withTracked(app, operands.LIMITER, (store) => topOf(store, options.count));
  return { data: keys, text: keys.length > 0 ? table(KEY_COLUMNS, keys) : 'No denials in the last few minutes.' };
}

export function blocked(app: HostApp, { operands }: Request): Result {
  const { keys, omitted } = withTracked(app, operands.LIMITER, blockedOf);
  const lines = keys.length > 0 ? [table(KEY_COLUMNS, keys)] : [];
  if (omitted > 0) lines.push(`Blocked keys left out, since their text is not kept: ${numberText(omitted)}.`);
  return { data: { keys, omitted }, text: lines.join('\n') || 'No key is blocked.' };
}
