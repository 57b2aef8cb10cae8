import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { ROOT } from '../threads/harness.js';
import { APP_OUTPUT, install, node, scratchFolder } from './project.js';

const project = scratchFolder();

// npm clones the last commit and builds it there, so this does not see uncommitted changes.
test('it installs from a git URL, builds itself and runs', async () => {
  await install(project, `git+${pathToFileURL(ROOT).href.replace(/\/$/, '')}`);
  expect(await node(project, 'app.mjs')).toBe(APP_OUTPUT);
}, 180_000);
