// A server whose handler computes or blocks for 5 ms. It tells its port, and ends with its parent.
import { createServer } from 'node:http';
import { rateLimit } from 'weirgate/http';

const limit = rateLimit({ maxLoopDelay: '50ms' });
const server = createServer((request, response) =>
  limit(request, response, () => {
    if (process.argv[2] === 'blocks') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    else for (const endMs = performance.now() + 5; performance.now() < endMs; );
    response.end();
  }),
);
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
process.on('message', () => process.kill(process.pid, 'SIGSTOP'));
