// A server whose handler computes for 5 ms. It tells its port, and ends with its parent.
import { createServer } from 'node:http';
import { rateLimit } from 'weirgate/http';

const limit = rateLimit({ maxLoopDelay: '50ms' });
const server = createServer((request, response) =>
  limit(request, response, () => {
    for (const endMs = performance.now() + 5; performance.now() < endMs; );
    response.end();
  }),
);
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
