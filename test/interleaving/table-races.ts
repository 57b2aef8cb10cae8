// Races over cells, records and settings, which all algorithms handle alike.
import { pinned, type Race } from './race.js';

const DENY = { whenFull: 'deny' };
/** Key b is in the first cell of the path, and the last is free. */
const FIRST_BUSY_LAST_FREE = ['consume b', ...pinned(6), 'consume c', 'reset c'];

export const TABLE_RACES: Race[] = [
  { name: 'three insert one key', isLarge: true, callers: [['tryAcquire a'], ['tryAcquire a'], ['tryAcquire a']] },
  {
    name: 'two keys want one cell',
    callers: [
      ['tryAcquire a', 'peek b'],
      ['consume b', 'consume a'],
    ],
  },
  {
    name: 'the cell remembered for no key passes to another',
    before: ['0: tryAcquire none', '0: tryAcquire none', 'advance 100', ...pinned(7)],
    callers: [['tryAcquire none'], ['consume b', 'tryAcquire none']],
  },
  { name: 'batches', before: ['consume a'], callers: [['batch a b'], ['batch b a']] },
  {
    name: 'one key is inserted into two free cells',
    before: FIRST_BUSY_LAST_FREE,
    callers: [['tryAcquire a 2'], ['reset b', 'tryAcquire a 2']],
  },
  {
    name: 'a cell passes to a key with the same state',
    before: ['consume a'],
    callers: [['tryAcquire a'], ['reset a', 'consume b']],
  },
  {
    name: "a cell's generation comes round under a charge",
    before: ['consume a'],
    callers: [['tryAcquire a'], ['reset a', 'reuse 63', 'consume b']],
  },
  {
    name: "a cell's generation comes round under a reset",
    before: ['consume a'],
    callers: [['reset a'], ['reset a', 'reuse 63', 'consume b']],
  },
  {
    name: 'a key is reset under a denial',
    before: ['consume a 2'],
    callers: [['consume a'], ['reset a', 'advance 10', 'peek a']],
  },
  {
    name: 'a key comes and goes during its insertion',
    callers: [['consume a'], ['advance 100', 'consume a 2', 'advance 100', 'peek a']],
  },
  {
    name: 'a key comes and goes before a cell is pending',
    options: DENY,
    before: FIRST_BUSY_LAST_FREE,
    callers: [['consume a'], ['reset b', 'consume a 2', 'advance 100', 'consume d']],
  },
  { name: 'the last free cell', options: DENY, before: pinned(7), callers: [['consume a'], ['consume b']] },
  {
    name: 'a thread is killed with the last cell pending',
    options: DENY,
    before: pinned(7),
    callers: [['consume a'], ['kill 0', 'consume b']],
  },
  {
    name: 'the free cell moves',
    options: DENY,
    before: ['consume b', ...pinned(6), '1: reserve c', '1: refund c'],
    callers: [['consume a'], ['reset b', 'consume c']],
  },
  {
    name: 'time moves the free cell',
    options: DENY,
    before: ['consume b', ...pinned(6), '1: reserve c', '1: refund c'],
    callers: [['consume a'], ['advance 100', 'consume c']],
  },
  {
    name: 'a key reaches its limit as it is evicted',
    before: ['consume b', ...pinned(7)],
    callers: [['consume a'], ['tryAcquire b']],
  },
  {
    name: 'a key is blocked as it is evicted',
    before: ['consume b', ...pinned(7)],
    callers: [['tryAcquire a'], ['block b 500']],
  },
  {
    name: 'two evict for one key',
    before: ['consume b', 'consume c', ...pinned(6)],
    callers: [['consume a'], ['consume a']],
  },
  {
    name: 'a clear frees a full table',
    isLarge: true,
    options: DENY,
    before: pinned(8),
    callers: [['clear'], ['consume a']],
  },
  {
    name: 'the epoch comes round under an insertion',
    isLarge: true,
    callers: [['consume a'], ['clear 31', 'peek a']],
    after: ['clear', 'peek a'],
  },
  { name: 'a key arrives before an update', callers: [['peek a'], ['consume a', 'update 1']] },
  { name: 'a key arrives before an update that refuses it', callers: [['consume a 2'], ['consume a', 'update 1']] },
  { name: 'an update and a clear', before: ['consume a'], callers: [['update 1', 'peek a'], ['clear']] },
];

export const RECORD_RACES: Race[] = [
  {
    name: 'a record returns to its cell',
    options: { limit: 4 },
    before: ['reserve a'],
    callers: [['tryAcquire a'], ['consume a', 'consume a']],
  },
  {
    name: 'a thread looks for a record while another swaps one',
    isCold: true,
    before: ['0: reserve a'],
    callers: [['consume a'], ['peek b']],
  },
  {
    name: 'two want the record that a key has left',
    isCold: true,
    isLarge: true,
    before: ['reserve a', 'reserve b', 'advance 100', 'consume a', 'consume b'],
    callers: [['block a 500'], ['block b 500']],
  },
  {
    name: 'a thread is killed in a swap, and its seat is taken',
    before: ['reserve a'],
    isLarge: true,
    callers: [['consume a'], ['kill 0'], ['join', 'peek a']],
  },
];

/** A table of 124 cells, more than a path reaches. A search that finds them busy spares later ones the trouble. */
const OVERFULL = Array.from({ length: 140 }, (_, index) => `block k${index}@ 100000`);

/** Fills the tables in front, and a first main table of two rows. */
const FIRST_MAIN_TABLE = Array.from({ length: 20 }, (_, index) => `block k${index} 100000`);
const TWO_MAIN_TABLES = { ...DENY, maxKeys: 101 };

/** With a small table of one row, and a middle one of two. For over 100 keys there is a second main table. */
export const GROWTH_RACES: Race[] = [
  {
    name: 'two open the second main table',
    isLarge: true,
    options: TWO_MAIN_TABLES,
    before: FIRST_MAIN_TABLE,
    callers: [['consume a'], ['consume b', 'consume a']],
  },
  {
    name: 'one key is inserted into both main tables',
    isLarge: true,
    options: TWO_MAIN_TABLES,
    before: FIRST_MAIN_TABLE,
    callers: [['tryAcquire a 2'], ['reset k12', 'reset k19', 'tryAcquire a 2']],
  },
  {
    name: 'two open the main table',
    options: { maxKeys: 13 },
    before: pinned(12),
    callers: [['consume a'], ['consume b', 'peek a']],
  },
  {
    name: 'one key is inserted into the small table and the middle one',
    options: { maxKeys: 13 },
    before: ['consume b', ...pinned(3)],
    callers: [['tryAcquire a 2'], ['reset b', 'tryAcquire a 2']],
  },
  {
    name: 'one key is inserted into the small table and the main one',
    options: { maxKeys: 13 },
    before: ['consume b', ...pinned(11)],
    callers: [['tryAcquire a 2'], ['reset b', 'tryAcquire a 2']],
  },
  {
    name: 'an overfull table thins out',
    isLarge: true,
    options: { ...DENY, maxKeys: 80 },
    before: ['consume b', ...OVERFULL],
    callers: [
      ['tryAcquire a 2', 'tryAcquire a 2'],
      ['reset b', 'tryAcquire a 2'],
    ],
  },
  {
    name: 'a key in an overfull table reaches its limit as it is evicted',
    isLarge: true,
    options: { maxKeys: 80 },
    before: ['consume b 2', ...OVERFULL, 'update 3', 'peek a'],
    callers: [['consume a'], ['tryAcquire b', 'peek a']],
  },
];
