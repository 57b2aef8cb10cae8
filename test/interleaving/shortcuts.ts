// Faults to put into the kernel, to show that the search finds them. One build holds them all, each behind a test of
// one word in the limiter's memory, so that they can be switched on one at a time.
import { BLANK } from '../../assembly/layout.js';
import type { Kind } from '../../src/model/spec.js';
import { type Rewrite, replaceOnce } from './build.js';

/** In the host's area. It holds the number of the shortcut to take, counted from 1. */
export const SHORTCUT_AT = 512;

/** In a replacement, SHORTCUT is true while this shortcut is switched on, ANCHOR is the text replaced, and ZEROS an address. */
type Edit = [path: string, anchor: string, replacement: string];

interface Shortcut {
  name: string;
  edits: Edit[];
  caughtBy: [race: string, kind: Kind];
  symptom: RegExp;
}

const CELL = 'assembly/table/cell.ts';
const DECIDE = 'assembly/decide.ts';
const PATH = 'assembly/table/path.ts';
const ROOM = 'assembly/table/room.ts';
const STATE = 'assembly/table/state.ts';
const TRANSACT = 'assembly/table/transact.ts';
const ALWAYS = '(SHORTCUT || ANCHOR)';
const NEVER = '(!SHORTCUT && ANCHOR)';
const SKIPPED = 'if (!SHORTCUT) ANCHOR';
const ZERO = '(SHORTCUT ? 0 : ANCHOR)';
const TWO_CELLS = /^One key is in two cells/;
const TWO_OWNERS = /^One record has two owners/;
const NO_ORDER = /^No sequential order/;

function shortcut(name: string, race: string, kind: Kind, symptom: RegExp, ...edits: Edit[]): Shortcut {
  return { name, edits, caughtBy: [race, kind], symptom };
}

export const SHORTCUTS: Shortcut[] = [
  shortcut('no second search', 'one key is inserted into two free cells', 'fixedWindow', TWO_CELLS, [
    TRANSACT,
    'find(cell) !== NO_CELL',
    NEVER,
  ]),
  shortcut('other insertions left standing', 'one key is inserted into two free cells', 'fixedWindow', TWO_CELLS, [
    PATH,
    '!cancelsOthers',
    ALWAYS,
  ]),
  shortcut(
    "taking a live thread's pending cell",
    'two keys want one cell',
    'fixedWindow',
    /^No sequential order|^One key/,
    [CELL, 'kindOf(word) === FREE', ALWAYS.replace('SHORTCUT', '(SHORTCUT && !holdsKey(word))')],
  ),
  shortcut(
    "leaving a dead thread's pending cell",
    'a thread is killed with the last cell pending',
    'fixedWindow',
    NO_ORDER,
    [CELL, 'if (holdsKey(word)) return false;', 'if (SHORTCUT) return false; ANCHOR'],
  ),
  shortcut('waiting for a pending cell', 'the first use of a key', 'fixedWindow', /^A call hangs/, [
    PATH,
    'if (holdsKey(word)) return true;',
    'ANCHOR if (SHORTCUT && kindOf(word) === PENDING) continue;',
  ]),
  shortcut(
    'a payload not mixed with the hash',
    "a cell's generation comes round under a reset",
    'fixedWindow',
    NO_ORDER,
    [CELL, 'payload, seat + HASH_LOW', 'payload, SHORTCUT ? ZEROS : seat + HASH_LOW'],
    [DECIDE, 'word, seat + HASH_LOW', 'word, SHORTCUT ? ZEROS : seat + HASH_LOW'],
    [STATE, 'payloadOf(word, cell)', 'payloadOf(word, SHORTCUT ? ZEROS : cell)'],
  ),
  shortcut("no record's version in the word", 'a record returns to its cell', 'fixedWindow', NO_ORDER, [
    CELL,
    'RECORDED, version',
    'RECORDED, SHORTCUT ? 0 : version',
  ]),
  shortcut(
    'a packed word trusted without the hash',
    'a cell passes to a key with the same state',
    'fixedWindow',
    NO_ORDER,
    [DECIDE, 'if (!hasKeysHash(cell)) return RETRY;', SKIPPED],
  ),
  shortcut(
    "another thread's packed permits taken for one's own",
    'a second holder meets packed permits',
    'concurrency',
    NO_ORDER,
    ['assembly/algorithms/permits.ts', 'payload === 0 ? 0 : payload - ownPayload()', ZERO],
  ),
  shortcut('a path left short', 'the last free cell', 'fixedWindow', NO_ORDER, [
    TRANSACT,
    'extendPath(chosenStep);',
    SKIPPED,
  ]),
  shortcut(
    "deciding on the caller's own time",
    'a key comes and goes before a cell is pending',
    'fixedWindow',
    NO_ORDER,
    [
      'assembly/time.ts',
      'export function readTime(): f64 {',
      `ANCHOR if (SHORTCUT) {
      catchUp();
      const ownTime = Math.floor(loadFloat(seat + READING_MS) * TICKS_PER_MS);
      enterMoment(ownTime);
      enterPackedMoment(ownTime);
      return ownTime;
    }`,
    ],
  ),
  shortcut('a denial without the reload', 'a record is recycled under consume', 'tokenBucket', NO_ORDER, [
    TRANSACT,
    'isUnchanged(cell, word)',
    ALWAYS,
  ]),
  shortcut('a packed denial without the reload', 'a key is reset under a denial', 'fixedWindow', NO_ORDER, [
    DECIDE,
    'wordAt(cell) !== word',
    NEVER,
  ]),
  shortcut('"full" after one scan', 'the free cell moves', 'fixedWindow', NO_ORDER, [
    ROOM,
    'checksum === checksumOfPath(tables)',
    ALWAYS,
  ]),
  shortcut('"full" without another look at the time', 'time moves the free cell', 'fixedWindow', NO_ORDER, [
    ROOM,
    'firstRestAt <= readTime()',
    NEVER,
  ]),
  shortcut('evicting a key at its limit', 'a key reaches its limit as it is evicted', 'fixedWindow', NO_ORDER, [
    ROOM,
    'use < capacityOf(state)',
    ALWAYS,
  ]),
  shortcut(
    "evicting by the limiter's capacity",
    "a key reaches its view's limit as it is evicted",
    'slidingWindow',
    NO_ORDER,
    ['assembly/algorithms/index.ts', 'own === 0', ALWAYS],
  ),
  shortcut(
    'a displaced record not listed',
    'a thread looks for a record while another swaps one',
    'fixedWindow',
    TWO_OWNERS,
    [STATE, 'atomicStoreInt(seat + INCOMING, displaced);', SKIPPED],
  ),
  shortcut(
    "a dead thread's spare trusted",
    'a thread is killed in a swap, and its seat is taken',
    'fixedWindow',
    TWO_OWNERS,
    ['assembly/table/pool.ts', 'takeIfFree(RECORD_POOL, former)', ALWAYS],
  ),
  shortcut('a body not held during an append', 'a body passes to another key under an append', 'slidingLog', NO_ORDER, [
    'assembly/algorithms/log-stamps.ts',
    'atomicStoreInt(seat + BODY_IN_USE, body);',
    SKIPPED,
  ]),
  shortcut(
    'a sweep that passes over pending cells',
    'the epoch comes round under an insertion',
    'fixedWindow',
    NO_ORDER,
    ['assembly/table/sweep.ts', 'kindOf(word) === PENDING', NEVER],
  ),
  shortcut(
    'no search of a later table',
    'two open the second main table',
    'fixedWindow',
    /^No sequential order|^One key/,
    [PATH, 'table + 1 < openTables()', '(ANCHOR && !(SHORTCUT && table >= 0))'],
  ),
  shortcut('settings changed in place', 'a settings buffer is reused', 'tokenBucket', NO_ORDER, [
    'src/stores/memory/engine/settings.ts',
    '~earlier.word & 1',
    ZERO,
  ]),
];

function flagIn(path: string): string {
  return path.startsWith('src/') ? `views.ints[${SHORTCUT_AT >> 2}]` : `loadShortcut(${SHORTCUT_AT})`;
}

export const withShortcuts: Rewrite = (path, original) => {
  let source = original;
  SHORTCUTS.forEach(({ edits }, index) => {
    for (const [, anchor, replacement] of edits.filter(([editedPath]) => editedPath === path)) {
      const guarded = replacement
        .replace('SHORTCUT', `(${flagIn(path)} === ${index + 1})`)
        .replace('ANCHOR', anchor)
        .replace('ZEROS', String(BLANK));
      source = replaceOnce(path, source, anchor, guarded);
    }
  });
  return source.includes('loadShortcut') ? `import { loadInt as loadShortcut } from 'machine';\n${source}` : source;
};
