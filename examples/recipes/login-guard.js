// A login guard that counts only failures, holds against parallel guesses, and locks the account out.
import assert from 'node:assert/strict';
import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import { manualClock, slidingLog } from 'weirgate';

// The clock is manual only so that this script can skip the hour.
const clock = manualClock();
const failures = slidingLog({ limit: 5, window: '15 min', blockFor: '1h', clock });

async function logIn(account, password) {
  // Charged before the slow check, or parallel guesses would all find the count still at zero.
  const attempt = failures.reserve(account);
  if (!attempt.allowed) return 'locked';
  if (!(await isPassword(password))) return 'wrong';
  attempt.settle(0);
  return 'welcome';
}

const PASSWORD = 'correct horse';
const salt = randomBytes(16);
const hash = (password) => promisify(scrypt)(password, salt, 32, { cost: 1024 });
const storedHash = await hash(PASSWORD);

async function isPassword(password) {
  return timingSafeEqual(await hash(password), storedHash);
}

function check(what, answers, expected) {
  const counts = {};
  for (const answer of answers) counts[answer] = (counts[answer] ?? 0) + 1;
  console.log(`${what}:`, counts);
  assert.deepEqual(counts, expected);
}

const inARow = [];
for (let count = 0; count < 20; count++) inARow.push(await logIn('ada', PASSWORD));
check('20 good logins in a row', inARow, { welcome: 20 });

const guesses = Array.from({ length: 100 }, (_, index) => logIn('ada', `guess ${index}`));
check('100 guesses at once', await Promise.all(guesses), { wrong: 5, locked: 95 });
check('another account meanwhile', [await logIn('grace', PASSWORD)], { welcome: 1 });

clock.advance(59 * 60_000);
check('the right password after 59 minutes', [await logIn('ada', PASSWORD)], { locked: 1 });
clock.advance(60_000);
check('the right password after an hour', [await logIn('ada', PASSWORD)], { welcome: 1 });
