// Races over the state of a key, where the algorithm matters.
import { pinned, type Race } from './race.js';

export const STATE_RACES: Race[] = [
  { name: 'the last unit', before: ['consume a'], callers: [['tryAcquire a', 'peek a'], ['consume a']] },
  { name: 'the first use of a key', callers: [['tryAcquire a 2'], ['consume a']] },
  {
    name: 'a record is recycled under tryAcquire',
    before: ['reserve a', 'reserve b 2'],
    callers: [['tryAcquire a'], ['charge a 0', 'charge b 0']],
  },
  {
    name: 'a record is recycled under consume',
    before: ['reserve a', 'reserve b'],
    callers: [['consume a'], ['charge a 0', 'consume b']],
  },
  {
    name: 'time moves under tryAcquire',
    before: ['consume a'],
    callers: [['tryAcquire a'], ['advance 100', 'consume a', 'peek a']],
  },
  {
    name: 'time moves under consume',
    before: ['consume a'],
    callers: [['consume a'], ['advance 60', 'peek a', 'advance 60', 'tryAcquire a']],
  },
  {
    name: 'a refund',
    before: ['0: reserve a 2'],
    callers: [['refund a'], ['tryAcquire a', 'advance 100', 'consume a']],
  },
  {
    name: 'an older count outgrows the word',
    options: { limit: 20 },
    before: ['consume a 15', 'tryAcquire a'],
    callers: [
      ['tryAcquire a 3', 'peek a'],
      ['advance 50', 'tryAcquire a 2'],
    ],
  },
  { name: 'an excess', before: ['consume a'], callers: [['charge a 3'], ['tryAcquire a', 'peek a']] },
  { name: 'a refund after a reset', before: ['0: reserve a'], callers: [['refund a'], ['reset a', 'reserve a']] },
  { name: 'a block', callers: [['block a 500'], ['tryAcquire a', 'consume a']] },
  {
    name: 'a lockout',
    options: { blockFor: 300 },
    before: ['1: reserve a 2'],
    callers: [['tryAcquire a'], ['refund a', 'consume a']],
  },
  { name: 'a lower limit', before: ['consume a'], callers: [['update 1'], ['advance 20', 'tryAcquire a', 'peek a']] },
  { name: 'a clear', before: ['consume a'], callers: [['clear'], ['tryAcquire a', 'consume a']] },
  { name: 'a key moves into a record', before: ['consume a'], callers: [['tryAcquire a'], ['reserve a', 'refund a']] },
  {
    name: 'a key moves out of its record',
    before: ['0: reserve a'],
    callers: [
      ['refund a', 'peek a'],
      ['advance 100', 'consume a', 'tryAcquire a'],
    ],
  },
];

export const VIEW_RACES: Race[] = [
  {
    name: 'two views want the last unit',
    before: ['consume a 2'],
    callers: [['tryAcquire a L3'], ['consume a L3', 'peek a']],
  },
  {
    name: 'a denied view changes the rate',
    before: ['consume a 4 L4'],
    callers: [['consume a L1'], ['advance 25', 'consume a L4', 'advance 25']],
  },
  {
    name: 'a view and an update',
    before: ['consume a'],
    callers: [
      ['update 4', 'advance 20'],
      ['consume a L3', 'consume a'],
    ],
  },
  { name: 'a view and a refund', before: ['0: reserve a 3 L3'], callers: [['refund a'], ['batch a a L4']] },
  {
    name: "a key reaches its view's limit as it is evicted",
    options: { limit: 5 },
    before: ['consume b', ...pinned(7)],
    callers: [['consume a'], ['tryAcquire b L2']],
  },
];

/** Charges a millisecond apart. Ten are too many for a record, so that the key has a body; eight fill the record. */
function logged(key: string, caller = '', calls = 10): string[] {
  return Array.from({ length: calls }, () => [`${caller}reserve ${key}`, 'advance 1']).flat();
}

const LOG = { limit: 14 };
/** Charges of 3 take less room as runs. */
const RUNS = { limit: 24 };
/** These waits show each stamp. */
const waitsOf = (key: string, { limit } = LOG) =>
  Array.from({ length: limit }, (_, index) => `peek ${key} ${index + 1}`);

export const LOG_RACES: Race[] = [
  {
    name: 'two append to one body',
    options: LOG,
    before: logged('a'),
    callers: [['tryAcquire a 2'], ['consume a', 'advance 1', 'consume a']],
    after: waitsOf('a'),
  },
  {
    name: 'a body passes to another key under an append',
    isLarge: true,
    isCold: true,
    options: LOG,
    before: [...logged('a', '0: ', 9), ...logged('b', '1: ', 7), '1: consume b 2', 'advance 1'],
    callers: [['tryAcquire a'], ['reset a', 'consume b']],
    after: waitsOf('b'),
  },
  {
    name: 'the newest stamps are refunded under an append',
    isLarge: true,
    options: LOG,
    before: [...logged('a'), '1: reserve a 2', 'advance 1'],
    callers: [['tryAcquire a'], ['refund a', 'consume a', 'advance 1', 'consume a']],
    after: waitsOf('a'),
  },
  {
    name: 'two outgrow the record',
    isLarge: true,
    options: LOG,
    before: logged('a', '', 8),
    callers: [['tryAcquire a'], ['consume a 2']],
    after: waitsOf('a'),
  },
  {
    name: 'a run grows while another thread appends it',
    isLarge: true,
    options: RUNS,
    before: [...logged('a 3', '', 5), 'consume a'],
    callers: [
      ['advance 1', 'tryAcquire a'],
      ['consume a 2', 'advance 1', 'consume a'],
    ],
    after: waitsOf('a', RUNS),
  },
  {
    name: 'a run is refunded under an append',
    isLarge: true,
    options: RUNS,
    before: [...logged('a 3', '', 2), '1: reserve a 3', 'advance 1', ...logged('a 3', '', 3)],
    callers: [['tryAcquire a'], ['refund a', 'consume a']],
    after: waitsOf('a', RUNS),
  },
  {
    name: 'two turn a record to runs',
    options: RUNS,
    before: ['consume a 9', 'advance 1'],
    callers: [['tryAcquire a'], ['consume a 2']],
    after: waitsOf('a', RUNS),
  },
];

export const BUCKET_RACES: Race[] = [
  {
    name: 'two late refunds share a history',
    options: { limit: 10 },
    before: ['0: reserve a 5', 'advance 30', '1: reserve a 6', 'advance 10', 'consume a'],
    callers: [['refund a'], ['refund a', 'consume a']],
  },
  {
    name: 'a history begins under a late refund',
    options: { limit: 10 },
    before: ['0: reserve a 10', 'advance 80'],
    callers: [['refund a'], ['consume a 8', 'peek a']],
  },
  {
    name: 'a settings buffer is reused',
    before: ['consume a 2', '1: update 4'],
    callers: [['peek a'], ['update 1', 'advance 10', 'update 3']],
  },
  {
    name: 'two updates as time moves',
    before: ['consume a 2'],
    callers: [['update 1'], ['advance 10', 'update 4', 'advance 10']],
  },
];

export const QUEUE_RACES: Race[] = [
  {
    name: 'two book and leave',
    callers: [
      ['book a', 'leave a'],
      ['book a', 'leave a'],
    ],
  },
  {
    name: 'two overdue callers reach the outlet',
    before: ['0: book a', '1: book a', 'advance 70'],
    callers: [['leave a'], ['leave a', 'advance 50', 'leave a']],
  },
  {
    name: 'a place is given up',
    before: ['0: book a', '1: book a'],
    callers: [
      ['refund a', 'book a'],
      ['leave a', 'peek a'],
    ],
  },
  {
    name: 'two book and leave under views',
    callers: [
      ['book a L4', 'leave a L4'],
      ['book a L1', 'advance 25', 'leave a L1'],
    ],
  },
];

export const PERMIT_RACES: Race[] = [
  {
    name: 'the last permit',
    before: ['consume a'],
    callers: [
      ['tryAcquire a', 'refund a'],
      ['tryAcquire a', 'peek a'],
    ],
  },
  {
    name: 'a second holder meets packed permits',
    before: ['0: tryAcquire a'],
    callers: [
      ['refund a', 'tryAcquire a'],
      ['tryAcquire a', 'peek a', 'refund a'],
    ],
  },
  { name: 'three want two permits', isLarge: true, callers: [['tryAcquire a'], ['tryAcquire a'], ['tryAcquire a']] },
  {
    name: 'a record is recycled',
    before: ['consume a', 'consume b'],
    callers: [['tryAcquire a'], ['tryAcquire a', 'refund a', 'tryAcquire b']],
  },
  {
    name: 'a holder is killed',
    before: ['0: tryAcquire a'],
    callers: [
      ['tryAcquire a', 'refund a'],
      ['kill 0', 'tryAcquire a 2'],
    ],
  },
  {
    name: 'permits come back during a call',
    before: ['1: tryAcquire a', 'consume a'],
    callers: [['tryAcquire a', 'peek a 0'], ['peek a'], ['kill 1']],
  },
  {
    name: 'a seat changes hands',
    isLarge: true,
    callers: [['tryAcquire a'], ['kill 0'], ['join', 'tryAcquire a 2']],
  },
  {
    name: 'two threads join',
    callers: [
      ['join', 'tryAcquire a 2'],
      ['join', 'tryAcquire a'],
    ],
  },
  {
    name: 'a released cell is reused',
    before: ['0: tryAcquire a', ...pinned(7, 'permits')],
    callers: [['refund a', 'tryAcquire a'], ['tryAcquire b']],
  },
  { name: 'fewer permits', before: ['consume a'], callers: [['update 1'], ['tryAcquire a', 'peek a']] },
  {
    name: 'a view with fewer permits',
    callers: [
      ['tryAcquire a L1', 'refund a'],
      ['tryAcquire a', 'tryAcquire a L1'],
    ],
  },
];
