#!/usr/bin/env node
import { EXIT, failureOf } from './command/failure.js';
import { run } from './command/run.js';
import { printable, withoutPasswords } from './command/text.js';

function fail(error: unknown): void {
  const { message, exitCode } = failureOf(error);
  process.stderr.write(`weirgate: ${printable(withoutPasswords(message))}\n`);
  process.exitCode = exitCode;
}

// A reader such as `head` may close the pipe once it has seen enough.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') fail(error);
  process.exit();
});
process.stderr.on('error', () => {});
// A handler runs only between steps, so no file is left half written.
process.on('SIGINT', () => process.exit(EXIT.interrupted));

/** A connection to Redis would keep the process alive. What was written goes out first. */
function exit(): void {
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}

run(process.argv.slice(2)).catch(fail).then(exit);
