import { pathToFileURL } from 'node:url';
import { test } from 'vitest';
import { ROOT } from '../threads/harness.js';
import { expectAllToRun, install, scratchFolder } from './project.js';

const project = scratchFolder();

// npm clones the last commit and builds it there, so this does not see uncommitted changes.
test('it installs from a git URL, builds itself and runs', async () => {
  await install(project, `git+${pathToFileURL(ROOT).href.replace(/\/$/, '')}`);
  await expectAllToRun(project);
}, 300_000);
