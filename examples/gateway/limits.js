// Every process or thread that imports this file gets the same limiters, and follows the changes of their file.
import { host } from 'weirgate/host';
import { loadPolicy } from 'weirgate/policy';

// main.js sets these. Without a directory, the workers are threads.
const { GATEWAY_POLICY: file, GATEWAY_DIRECTORY: directory, GATEWAY_STATE: stateDirectory } = process.env;

export const policy = loadPolicy(file, {
  host: directory ? host('gateway', { directory, stateDirectory }) : undefined,
});
