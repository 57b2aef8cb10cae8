// `weirgate replay`.
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { runCommand } from '../ops/command.js';
import { seededRandom } from '../seeded.js';
import { fileWith, SAMPLE } from './files.js';

const START_MS = Date.parse('2026-03-31T23:50:00Z');
const FIVE_IN_TEN = 'limits: { a: { algorithm: slidingLog, limit: 5, window: 10s, per: ip } }';

function combined({ ip, second, request = 'GET /a?b HTTP/1.1' }): string {
  const [, day, month, year, time] = new Date(START_MS + second * 1000 + 7_200_000).toUTCString().split(' ');
  return `${ip} - - [${day}/${month}/${year}:${time} +0200] "${request}" 200 5 "-" "agent"\n`;
}

const jsonLines = (entries: object[]) => entries.map((entry) => `${JSON.stringify(entry)}\n`).join('');

async function replay(policy: string, ...logs: (string | Uint8Array)[]) {
  const { stdout, stderr } = await runCommand([
    'replay',
    '--json',
    fileWith(policy),
    ...logs.map((log) => fileWith(log, 'log')),
  ]);
  return JSON.parse(stdout || JSON.stringify(stderr));
}

/** Twenty minutes of a few clients, with lines up to two minutes late, and the answer by a plain count. */
function traffic() {
  const below = seededRandom(7);
  const calls = Array.from({ length: 6000 }, (_, index) => ({
    ip: `192.0.2.${below(1 + below(40))}`,
    second: Math.floor(index / 5),
  }));
  const [admitted, asked, refusedIps] = [new Map(), new Map(), []];
  let heaviest = 0;
  for (const { ip, second } of calls) {
    const recent = (all) => (all.get(ip) ?? []).filter((each) => each > second - 10);
    heaviest = Math.max(heaviest, asked.set(ip, [...recent(asked), second]).get(ip).length);
    if (recent(admitted).length < 5) admitted.set(ip, [...recent(admitted), second]);
    else refusedIps.push(ip);
  }
  const late = calls.map((call) => ({ ...call, order: call.second + below(120) })).sort((a, b) => a.order - b.order);
  const limit = {
    name: 'a',
    refused: refusedIps.length,
    refusedKeys: new Set(refusedIps).size,
    keys: asked.size,
    peak: { heaviest },
  };
  return {
    calls: late,
    expected: { requests: 6000, refused: refusedIps.length, unreadable: 0, late: 0, limits: [limit] },
  };
}

test('every form of one traffic gives the answer of a plain count', async () => {
  const { calls, expected } = traffic();
  const lines = calls.map(combined);
  const ofJson = (timeOf) => jsonLines(calls.map(({ ip, second }) => ({ ip, time: timeOf(START_MS + second * 1000) })));
  const FORMS = {
    combined: [lines.join('')],
    'common, with CRLF and a virtual host': [
      lines.map((line) => `a.example:80 ${line.replace(' "-" "agent"', '\r')}`).join(''),
    ],
    'gzipped, and rotated in the wrong order': [lines.slice(4000).join(''), gzipSync(lines.slice(0, 4000).join(''))],
    'of two servers': [0, 1].map((half) => lines.filter((_, index) => index % 2 === half).join('')),
    'JSON, with a byte order mark': [`\ufeff${ofJson((ms) => new Date(ms).toISOString())}\n\n`],
    'JSON in seconds': [ofJson((ms) => `${ms / 1000}.000`).trimEnd()],
    'JSON in milliseconds, with CR alone': [ofJson((ms) => ms).replaceAll('\n', '\r')],
  };
  expect(expected.refused).toBeGreaterThan(100);
  for (const [form, logs] of Object.entries(FORMS))
    expect(await replay(FIVE_IN_TEN, ...logs), form).toMatchObject(expected);
  const piped = await runCommand(['replay', '--json', fileWith(FIVE_IN_TEN)], { input: gzipSync(lines.join('')) });
  expect(JSON.parse(piped.stdout)).toMatchObject(expected);
});

test('plans, costs, calendars and shadows go by the log, and it says what it cannot test', async () => {
  const entry = (second: number, more: object) => ({
    time: START_MS + second * 1000,
    tenant: 't',
    plan: 'free',
    tokens: 1,
    ...more,
  });
  const log = jsonLines([
    ...Array.from({ length: 4 }, () => entry(0, { tokens: 4000 })),
    ...Array.from({ length: 5 }, () => entry(601, { ip: '192.0.2.1', path: '/export/1' })),
    ...Array.from({ length: 4 }, () => entry(700, { tenant: 'p', plan: 'pro', tokens: 4000 })),
    entry(700, { plan: 'gold' }),
  ]);
  const { limits, ...totals } = await replay(SAMPLE, log);
  expect(totals).toMatchObject({
    requests: 13,
    refused: 2,
    unreadable: 1,
    firstUnreadable: expect.stringContaining('no plan "gold"'),
  });
  expect(
    Object.fromEntries(limits.map(({ name, refused, peak, untested }) => [name, untested ?? [refused, peak.heaviest]])),
  ).toEqual({
    'per-ip': [0, 5],
    logins: 'the log lacks the fact method',
    requests: [0, 9],
    tokens: [2, 16_005],
    monthly: [0, 5],
    upstream: 'a log does not tell how long each request took',
    exports: [2, 5],
  });
});

test('lines that are broken, huge, far ahead or far behind are counted, and spoil nothing', async () => {
  const line = (second: number, request?: string) => combined({ ip: '192.0.2.1', second, request });
  const good = Array.from({ length: 4000 }, (_, index) => line(index * 10));
  const log = ['rubbish\n', line(1e8), line(0, '\\x16\\x03'), '{"time":\n', `${'x'.repeat(3e6)}\n`, ...good, line(5)];
  expect(await replay(FIVE_IN_TEN, log.join(''))).toMatchObject({ requests: 4002, refused: 0, unreadable: 3, late: 1 });
});

test.each([
  ['', 'The log is empty'],
  [Buffer.from(combined({ ip: '::1', second: 0 }), 'utf16le'), 'log:1: it is not UTF-8'],
  ['{"ts":1}', 'log:1: it has no "time"'],
  ['{"time":"01/02/2026"}', 'log:1: its time is neither'],
  [gzipSync('x'.repeat(99)).subarray(0, 15), 'cannot be read: unexpected end of file'],
])('a log with nothing to read fails, and says why: %#', async (log, message) => {
  expect(await replay(FIVE_IN_TEN, log)).toContain(message);
});

test("the report has the figures, and a log's text stays text", async () => {
  const log = jsonLines(Array(4).fill({ time: START_MS, tenant: '\x1b[2J\nRefused: 0' }));
  const policy = 'limits: { a: { algorithm: fixedWindow, limit: 1, window: 1 min, per: tenant } }';
  const { stdout } = await runCommand(['replay', fileWith(policy), fileWith(log, 'log')]);
  expect(stdout.replace(/ +/g, ' ').split('\n')).toEqual(
    expect.arrayContaining([
      'Refused: 3 (75%) of 4 requests, from 2026-03-31T23:50:00Z to 2026-03-31T23:50:00Z.',
      'a 1 / 1m 4 3 (75%) 1 1 (100%) 4 4 4',
      'a 3 "\\u001b[2J\\nRefused: 0"',
    ]),
  );
});
