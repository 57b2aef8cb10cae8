// A polite crawler: each host is paced and capped in flight, and a 429 seen by any worker pauses its host.
// It crawls its own sites, and exits with 1 if one of them was treated worse than that.
//
//   node examples/crawler/main.js
import { Piscina } from 'piscina';
import { MOST_IN_FLIGHT, REQUESTS_PER_SECOND } from './limits.js';
import { PAUSE_SECONDS, startSites } from './sites.js';

const filename = new URL('./fetch-page.js', import.meta.url).href;
// Many tasks a thread, so that a slow host's backlog holds up no other host.
const pool = new Piscina({ filename, minThreads: 4, maxThreads: 4, concurrentTasksPerWorker: 100 });
const seen = new Set();

async function crawl(url) {
  if (seen.has(url)) return;
  seen.add(url);
  await Promise.all((await pool.run(url)).map(crawl));
}

function complaintsOf({ arrivalsMs, pagesServed, pageCount, mostAtOnce, refusesFirstRequest }, startMs) {
  // A request can be held up on its way, and so arrive close to the next. But none can arrive ahead of its turn.
  const isEarly = (arrivalMs, turn) => arrivalMs - startMs < (turn * 1000) / REQUESTS_PER_SECOND - 2;
  const complaints = [];
  if (pagesServed !== pageCount) complaints.push(`served ${pagesServed} pages of ${pageCount}`);
  if (mostAtOnce > MOST_IN_FLIGHT) complaints.push(`had ${mostAtOnce} requests at once`);
  if (arrivalsMs.some(isEarly)) complaints.push('was asked too often');
  if (refusesFirstRequest && arrivalsMs[1] - arrivalsMs[0] < PAUSE_SECONDS * 1000 - 1) complaints.push('got no pause');
  return complaints;
}

const sites = await startSites();
console.log(`Each host gets ${REQUESTS_PER_SECOND} requests a second, and ${MOST_IN_FLIGHT} at once.`);
const startMs = performance.now();
await Promise.all(sites.map((site) => crawl(site.firstPage)));
await pool.destroy();

for (const site of sites) {
  site.server.close();
  const seconds = ((site.arrivalsMs.at(-1) - site.arrivalsMs[0]) / 1000).toFixed(1);
  const complaints = complaintsOf(site, startMs);
  const verdict = complaints.length === 0 ? 'ok' : `FAILED: ${complaints.join('; ')}`;
  console.log(
    `${site.name}: ${site.pagesServed} pages in ${seconds} s, at most ${site.mostAtOnce} at once, ${verdict}`,
  );
  if (complaints.length > 0) process.exitCode = 1;
}
