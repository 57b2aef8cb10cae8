// A worker on a policy. Told the name of a limit, it makes one call if the policy has it, and says whether that passed.
import { parentPort, workerData } from 'node:worker_threads';
import { reserveAll } from 'weirgate';
import { loadPolicy } from 'weirgate/policy';

const policy = loadPolicy(workerData);
parentPort.on('message', (name) => {
  const claims = policy.claims({ tenant: 't' });
  parentPort.postMessage(claims.some(({ limiter }) => limiter.name === name) && reserveAll(claims).allowed);
});
