// Every ratio is the median of the ratios of single rounds, in which both sides met the machine in the same state.
import { contenders, FLOOR, logOf, released } from './contenders.js';
import { BARE_REQUEST, GATEWAY_CALLS, THREE_RULES } from './gateway.js';
import { median } from './timing.js';
import { HEADLINE, VIEW } from './workloads.js';

/** The least speed over the fastest peer's, for the headline algorithms and for the sliding ones. */
const LEADS = {
  'no key': [1],
  '10,000 keys': [1.9, 1],
  '36 characters': [1.5],
  '100,000 keys': [2, 2],
  '1,000,000 keys': [2.8],
  'new keys at a full table': [1],
};
const LEAD_WITH_VIEWS = 1.5;
const FIVE_PERCENT_SLOWER = 1 / 1.05;

/** The first's time over the second's, if both ran. */
function timeOver(first, second, field = 'ns') {
  return first && second && median(first.rounds.map((round, index) => round[field] / second.rounds[index].ns));
}

function leads(workload, race) {
  const entries = Object.entries(race);
  const [peer] = entries.filter(([name]) => contenders[name].group === 'peer').sort(([, a], [, b]) => a.ns - b.ns);
  return entries
    .filter(([name, { ns }]) => contenders[name].group === 'weirgate' && ns !== undefined)
    .filter(([name]) => contenders[name].workload?.keys === undefined && name !== FLOOR)
    .map(([name, result]) => {
      const overPeer =
        LEADS[workload]?.[[HEADLINE, ['slidingWindow', 'slidingLog']].findIndex((names) => names.includes(name))];
      return {
        title: name === workload ? name : `${workload}: ${name}`,
        overRelease: {
          value: timeOver(race[released(name)], result),
          least: GATEWAY_CALLS[name]?.overRelease ?? FIVE_PERCENT_SLOWER,
        },
        overPeer: {
          value: timeOver(peer?.[1], result),
          least: name === VIEW ? LEAD_WITH_VIEWS : overPeer,
          peer: peer?.[0].replace(`${workload}: `, ''),
        },
      };
    });
}

function bounds(results) {
  const of = (workload, name) => results[workload]?.[name];
  const cost = (workload, name, base) => timeOver(of(workload, name), of(workload, base));
  const headlineBounds = (name) => {
    const threads = of('two threads, 10,000 keys', name);
    const large = of('resident, 1,000,000 keys at their limit', name);
    return [
      ["consume's time over tryAcquire's", cost('10,000 keys', `${name}, consume`, name), { most: 1.3 }],
      ['time over the floor', cost('10,000 keys', name, FLOOR), {}],
      ['bytes of garbage for a tryAcquire', of('10,000 keys', name)?.garbageBytes, { most: 0 }],
      ['gain from a second thread', gainFromTwoThreads(threads), { least: 1.7 }],
      ['resident bytes a key at 1,000,000 keys', large?.bytesPerKey, { most: 32 }],
      ['resident bytes a key at 10,000,000 keys', of('resident, 10,000,000 keys', name)?.bytesPerKey, { most: 40 }],
    ].map(([title, ...others]) => [`${name}: ${title}`, ...others]);
  };
  const smallBound = (name) => [
    `${name}: resident MB with 3,000 keys`,
    of('resident, 3,000 keys', name)?.residentBytes / 1e6,
    { most: 6 },
  ];
  const logBound = (size, base) => [
    `An admission on a full ${logOf(size)}, over one of ${base.toLocaleString('en-US')}`,
    cost('full logs', logOf(size), logOf(base)),
    { most: 3 },
  ];
  const lengthBound = (length) => {
    const workload = `${length.toLocaleString('en-US')} characters`;
    const ratio = cost(workload, 'tokenBucket', 'tokenBucket, 64 characters');
    return [`A key of ${workload}, over one of 64`, ratio, { most: length / 64 }];
  };
  const rivalBounds = ([row, { rival }]) =>
    rival ? [[`${row}: speed over ${rival}`, cost(row, `${row}: ${rival}`, row), { least: 1 }]] : [];
  const garbageOf = (name) => of(THREE_RULES, name)?.garbageBytes;
  return [
    ...Object.entries(GATEWAY_CALLS).flatMap(rivalBounds),
    [
      `${THREE_RULES}: bytes of garbage over ${BARE_REQUEST}`,
      garbageOf(THREE_RULES) - garbageOf(`${THREE_RULES}: ${BARE_REQUEST}`),
      { most: 2000 },
    ],
    ...HEADLINE.flatMap(headlineBounds),
    ...[...HEADLINE, 'leakyBucket', 'slidingWindow'].map(smallBound),
    ...['', ', maxKeys 100,000'].map((room) => [
      `Resident bytes a key at 100,000 keys with views${room}`,
      of(`resident, 100,000 keys with views${room}`, VIEW)?.bytesPerKey,
      { most: 96 },
    ]),
    logBound(10_000, 100),
    logBound(100_000, 1000),
    ...[300, 2000].map(lengthBound),
  ]
    .map(([title, value, target]) => ({ title, value, ...target }))
    .filter(({ value }) => Number.isFinite(value));
}

export function ratios(results) {
  return {
    leads: Object.entries(results)
      .flatMap(([workload, race]) => leads(workload, race))
      .filter(({ overRelease, overPeer }) => (overRelease.value ?? overPeer.value) !== undefined),
    bounds: bounds(results),
  };
}

export function gainFromTwoThreads(result) {
  return timeOver(result, result, 'oneThreadNs');
}
