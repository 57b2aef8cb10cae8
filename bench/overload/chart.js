import { CLIENT_TIMEOUT_MS } from './scenarios.js';

const COLORS = {
  'no limiter': '#c2410c',
  '@fastify/under-pressure': '#9aa4ad',
  'fixed limit of 24': '#2f9e44',
  adaptive: '#1766b5',
};
const [LEFT, WIDTH, PANEL_HEIGHT, PANEL_GAP, TOP] = [56, 700, 170, 58, 74];

/** `shareOf` maps a value to a height from 0 to 1. A line breaks where it has no value. */
function drawPanel(row, title, ticks, shareOf, lines) {
  const bottom = TOP + row * (PANEL_HEIGHT + PANEL_GAP) + PANEL_HEIGHT;
  const seconds = lines[0].values.length;
  const x = (second) => (LEFT + (WIDTH * second) / seconds).toFixed(1);
  const y = (value) => (bottom - PANEL_HEIGHT * shareOf(value)).toFixed(1);
  const pathOf = (values) =>
    values.map((value, at) =>
      value === null ? '' : `${values[at - 1] == null ? 'M' : 'L'}${x(at + 0.5)} ${y(value)}`,
    );
  return [
    `<text x="${LEFT}" y="${bottom - PANEL_HEIGHT - 10}" font-weight="bold">${title}</text>`,
    ...ticks.map(
      (tick) => `<path d="M${LEFT} ${y(tick)}h${WIDTH}" stroke="#e5e7eb"/>
<text x="${LEFT - 8}" y="${y(tick)}" dy="4" text-anchor="end">${tick}</text>`,
    ),
    ...Array.from(
      { length: seconds / 10 + 1 },
      (_, step) => `<text x="${x(step * 10)}" y="${bottom + 18}" text-anchor="middle">${step * 10} s</text>`,
    ),
    ...lines.map(({ values, color }) => {
      const stroke = color ? `stroke="${color}" stroke-width="2"` : 'stroke="#1f2328" stroke-dasharray="4 4"';
      return `<path d="${pathOf(values).join('')}" fill="none" ${stroke}/>`;
    }),
  ].join('\n');
}

export function drawChart({ capacityBySecond, unloadedMs, guards }) {
  const linesOf = (field) => Object.entries(COLORS).map(([name, color]) => ({ color, values: guards[name][field] }));
  const mostServed = 1.25 * Math.max(...capacityBySecond);
  const leastMs = unloadedMs / 2;
  const served = drawPanel(
    0,
    'Served in time, a second (dashed: capacity)',
    [0, 100, 200],
    (value) => value / mostServed,
    [...linesOf('servedBySecond'), { values: capacityBySecond }],
  );
  const latency = drawPanel(
    1,
    'p99 of those, in ms (dashed: 3 times the unloaded latency)',
    [100, 300, 1000, 3000],
    (value) => Math.log(value / leastMs) / Math.log(CLIENT_TIMEOUT_MS / leastMs),
    [...linesOf('p99MsBySecond'), { values: capacityBySecond.map(() => 3 * unloadedMs) }],
  );
  return drawPicture(COLORS, [served, latency]);
}

export function drawTenants(lanes, capacityPerSecond) {
  const colors = { [lanes[0].name]: COLORS['no limiter'], [lanes[1].name]: COLORS.adaptive };
  const linesOf = (field) => lanes.map((lane) => ({ color: colors[lane.name], values: lane[field] }));
  return drawPicture(colors, [
    drawPanel(
      0,
      "The quiet tenants' calls served, in %",
      [0, 50, 100],
      (value) => value / 110,
      linesOf('quietPercentBySecond'),
    ),
    drawPanel(
      1,
      'All calls served, a second',
      [0, 100, 200],
      (value) => value / 1.25 / capacityPerSecond,
      linesOf('servedBySecond'),
    ),
  ]);
}

function drawPicture(colors, panels) {
  const legend = Object.entries(colors).map(
    ([name, color], index) => `<path d="M${LEFT + index * 185} 26h18" stroke="${color}" stroke-width="3"/>
<text x="${LEFT + index * 185 + 24}" y="30">${name}</text>`,
  );
  const [width, height] = [LEFT + WIDTH + 24, TOP + 2 * PANEL_HEIGHT + PANEL_GAP + 30];
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="${width}" height="${height}" fill="#fff"/>
${[...legend, ...panels].join('\n')}
</svg>
`;
}
