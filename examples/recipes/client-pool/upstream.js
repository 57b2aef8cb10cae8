// A mock of a metered API. It bills tokens by the length of the prompt, and refuses one request as if overloaded.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const REFUSED_REQUEST = 20;

export async function startUpstream() {
  const ledger = { requests: 0, tokens: 0 };
  const server = createServer(async (request, response) => {
    const prompt = await text(request);
    const isRefused = ++ledger.requests === REFUSED_REQUEST;
    const usedTokens = isRefused ? 0 : 100 + prompt.length;
    ledger.tokens += usedTokens;
    if (isRefused) response.writeHead(429, { 'Retry-After': 1 });
    response.end(isRefused ? 'Slow down' : JSON.stringify({ usedTokens }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, ledger, server };
}
