// One contender on loopback, as a child process or a worker thread. A process answers any message with its CPU time.
import { parentPort } from 'node:worker_threads';
import { createContender } from './contenders.js';

const [index, limit] = process.argv.slice(2).map(Number);
const server = await createContender(index, limit);

server.listen(0, '127.0.0.1', () => {
  const { port } = server.address();
  if (parentPort) parentPort.postMessage(port);
  else process.send(port);
});

if (!parentPort) {
  process.on('disconnect', () => process.exit());
  process.on('message', () => {
    const { user, system } = process.cpuUsage();
    process.send(user + system);
  });
}
