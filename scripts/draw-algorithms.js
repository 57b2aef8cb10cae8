// Draws docs/algorithms.svg: the same bursty traffic, offered to each real limiter on a manual clock.
import { writeFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { fixedWindow, leakyBucket, manualClock, slidingLog, slidingWindow, tokenBucket } from 'weirgate';

const RULE = { limit: 10, window: '1s' };
const SPAN_MS = 6000;
const COLUMN_MS = 100;
/** From, to, and the gap between requests, all in ms. */
const BURSTS = [
  [300, 300, 1],
  [800, 1590, 25],
  [2700, 2790, 5],
  [3500, 4940, 40],
];
const ROWS = [
  ['Offered', () => ({ tryAcquire: () => true })],
  ['fixedWindow', (clock) => fixedWindow({ ...RULE, clock })],
  ["fixedWindow, align: 'clock'", (clock) => fixedWindow({ ...RULE, align: 'clock', clock })],
  ['slidingWindow', (clock) => slidingWindow({ ...RULE, clock })],
  ['slidingLog', (clock) => slidingLog({ ...RULE, clock })],
  ['tokenBucket', (clock) => tokenBucket({ ...RULE, clock })],
  ['leakyBucket, capacity 3', (clock) => leakyBucket({ ...RULE, capacity: 3, clock })],
  ['leakyBucket, as a queue of 10', (clock) => leakyBucket({ ...RULE, capacity: 10, clock }), 'queues'],
];
const LEFT = 220;
const COLUMN_WIDTH = 10;
const REQUEST_HEIGHT = 4;
const ROW_HEIGHT = 60;
const TOP = 56;

async function passTimes(create, queues) {
  const clock = manualClock();
  const limiter = create(clock);
  const timesMs = [];
  const pass = () => timesMs.push(clock.now());
  for (let nowMs = 0; nowMs < SPAN_MS; nowMs++) {
    clock.set(nowMs);
    if (BURSTS.some(([fromMs, toMs, gapMs]) => nowMs >= fromMs && nowMs <= toMs && (nowMs - fromMs) % gapMs === 0)) {
      if (queues) limiter.acquire().then(pass, () => {});
      else if (limiter.tryAcquire()) pass();
    }
    await nextTurn();
  }
  return timesMs;
}

function drawRow(title, timesMs, baseline, colour) {
  const inSecondFrom = (fromMs) => timesMs.filter((atMs) => atMs >= fromMs && atMs < fromMs + 1000).length;
  const counts = new Array(SPAN_MS / COLUMN_MS).fill(0);
  for (const atMs of timesMs) counts[Math.floor(atMs / COLUMN_MS)]++;
  const bars = counts.map((count, column) =>
    count === 0 ? '' : `M${LEFT + column * COLUMN_WIDTH} ${baseline}h8v${-count * REQUEST_HEIGHT}h-8z`,
  );
  return `<text x="12" y="${baseline - 16}" font-weight="bold">${title}</text>
<text x="12" y="${baseline}">${timesMs.length} in all, at most ${Math.max(...timesMs.map(inSecondFrom))} in a second</text>
<path d="M${LEFT} ${baseline}h${counts.length * COLUMN_WIDTH}" stroke="#9aa4ad"/>
<path d="${bars.join('')}" fill="${colour}"/>`;
}

const bottom = TOP + ROWS.length * ROW_HEIGHT;
const width = LEFT + (SPAN_MS / COLUMN_MS) * COLUMN_WIDTH + 20;
const parts = [];
for (let second = 0; second <= SPAN_MS / 1000; second++) {
  const x = LEFT + ((second * 1000) / COLUMN_MS) * COLUMN_WIDTH - 1;
  parts.push(
    `<path d="M${x} 36V${bottom}" stroke="#e3e7ea"/><text x="${x}" y="${bottom + 18}" text-anchor="middle">${second} s</text>`,
  );
}
for (const [row, [title, create, queues]] of ROWS.entries()) {
  parts.push(
    drawRow(title, await passTimes(create, queues), TOP + (row + 1) * ROW_HEIGHT, row === 0 ? '#6b757e' : '#1766b5'),
  );
}
writeFileSync(
  new URL('../docs/algorithms.svg', import.meta.url),
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${bottom + 30}" width="${width}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="${width}" height="${bottom + 30}" fill="#fff"/>
<text x="12" y="22" font-size="15">Requests that pass in each 100 ms, at a limit of 10 a second</text>
${parts.join('\n')}
</svg>
`,
);
