import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';

// Each recipe checks its own outcome, and exits with an error if that is wrong.
it.each([
  ['client-pool/main.js', 'charged to the budget'],
  ['login-guard.js', 'the right password after an hour'],
  ['tenants.js', 'in February: 1 of 1 admitted'],
])('%s runs to its end', async (file, lastLine) => {
  const path = fileURLToPath(new URL(`../../examples/recipes/${file}`, import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [path], { timeout: 50_000 });
  expect(stdout.trim().split('\n').at(-1)).toContain(lastLine);
});
