// The pool's task: fetches one page and returns its links.
import { pace } from './limits.js';

export default async function fetchPage(url) {
  const response = await fetch(url);
  if (response.status === 429) {
    // Every thread now holds back from this host.
    pace.block(new URL(url).host, `${response.headers.get('Retry-After')}s`);
    await response.body.cancel();
    return { links: [], mustRetry: true };
  }
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  const html = await response.text();
  const links = [...html.matchAll(/href="([^"]+)"/g)].map(([, href]) => new URL(href, url).href);
  return { links, mustRetry: false };
}
