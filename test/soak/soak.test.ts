import { expect, test } from 'vitest';
import { runProgram } from '../threads/harness.js';

test('a short soak exceeds no limit and loses no permit', async () => {
  const output = await runProgram(process.execPath, ['test/soak/run.js', '--duration', '3s']);
  expect(output).toMatch(/[1-9]\d* kills \([1-9]\d* with a permit held\)/);
  expect(output).toContain('ok: no limit was exceeded');
  expect(output).toContain('ok: every permit came back');
});

test('the soak refuses a duration without a unit', async () => {
  await expect(runProgram(process.execPath, ['test/soak/run.js', '--duration', '30'])).rejects.toThrow(/with a unit/);
});
