// `replay`: merges logs by time, and plays them to a policy.
import { monotonicMs } from '../../clock/precise.js';
import { type Request, usageError } from '../command/arguments.js';
import { EXIT, Failure } from '../command/failure.js';
import { readPolicy } from '../command/place.js';
import { numberText, type Result } from '../command/text.js';
import { type Listener, Log } from './log.js';
import { type Outcome, reportOf } from './report.js';
import { Sorter } from './sorter.js';
import { Trial } from './trial.js';

const PROGRESS_EVERY_MS = 200;
const CLEAR_LINE = '\r\x1b[K';

function progressOf(logs: readonly Log[], requests: number): string {
  const total = (of: (log: Log) => number) => logs.reduce((sum, log) => sum + of(log), 0);
  const share = total(({ bytesRead }) => bytesRead) / total(({ bytes = Number.NaN }) => bytes);
  return `${numberText(requests)} requests${Number.isFinite(share) ? `, ${Math.floor(100 * share)}%` : ''}`;
}

/** Always reads on in the log that is furthest behind. */
async function merge(logs: readonly Log[], listener: Listener, sorter: Sorter, trial: Trial): Promise<void> {
  const open = new Set(logs);
  const furthestBehind = () => [...open].reduce((log, other) => (other.reachedMs < log.reachedMs ? other : log));
  for (let shownAtMs = monotonicMs(); open.size > 0; ) {
    const log = furthestBehind();
    if (!(await log.readMore(listener))) open.delete(log);
    sorter.playUpTo(open.size > 0 ? furthestBehind().reachedMs : Infinity);
    if (!process.stderr.isTTY || monotonicMs() < shownAtMs + PROGRESS_EVERY_MS) continue;
    shownAtMs = monotonicMs();
    process.stderr.write(CLEAR_LINE + progressOf(logs, trial.requests));
  }
}

export async function replay({ operands, rest }: Request): Promise<Result> {
  const trial = new Trial(readPolicy(operands.FILE));
  if (rest.length === 0 && process.stdin.isTTY) throw usageError('replay takes logs after the policy, or a pipe.');
  const logs = (rest.length > 0 ? [...new Set(rest)] : ['-']).map((path) => new Log(path));
  let unreadable = 0;
  let firstUnreadable: string | undefined;
  const onUnreadable = (where: string, why: string) => {
    if (unreadable++ === 0) firstUnreadable = `${where}: ${why.replace(/\.?(?<!\?)$/, '.')}`;
  };
  const sorter = new Sorter((entry) => {
    const problem = trial.play(entry);
    if (problem !== undefined) onUnreadable(new Date(entry.timeMs).toISOString(), problem);
  });
  await merge(logs, { onEntry: (entry) => sorter.add(entry), onUnreadable }, sorter, trial).finally(
    () => process.stderr.isTTY && process.stderr.write(CLEAR_LINE),
  );
  const { requests, refused, firstMs, lastMs, lacks } = trial;
  if (requests === 0)
    throw new Failure(EXIT.failed, `No request could be read. ${firstUnreadable ?? 'The log is empty.'}`);
  const [from, to] = [firstMs, lastMs].map((ms) => new Date(ms as number).toISOString().replace('.000', ''));
  const data: Outcome = {
    requests,
    refused,
    unreadable,
    firstUnreadable,
    late: sorter.late,
    from,
    to,
    limits: trial.limits(),
  };
  const lacking = [...new Set(lacks.values())].join(', ');
  return {
    data,
    text: reportOf(data, lacking ? [`Facts that lines lacked, and that counted as null: ${lacking}.`] : []),
  };
}
