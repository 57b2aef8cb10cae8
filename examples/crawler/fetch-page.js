// The pool's task: fetches one page and returns its links.
import { limitedFetch } from 'weirgate/fetch';
import { inFlight, pace } from './limits.js';

// Both count by origin. A 429 that any thread meets pauses that origin for all of them, and is tried again.
const fetchPolitely = limitedFetch({ rules: [{ limiter: pace }, { limiter: inFlight }] });

export default async function fetchPage(url) {
  const response = await fetchPolitely(url);
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  const html = await response.text();
  return [...html.matchAll(/href="([^"]+)"/g)].map(([, href]) => new URL(href, url).href);
}
