// The steps that node:http, its upgrades and Fastify share: all continue by calling back.
import type { Eventually } from '../../model/eventually.js';
import type { Exchange } from '../exchange.js';
import { decide, type Verdict } from '../gate.js';
import { writeHeaders } from '../response/headers.js';
import { toFailure } from './callbacks.js';

export type Next = (error?: Error) => unknown;
export type Refuse<Kind extends Exchange> = (exchange: Kind) => Promise<void>;

function fail(next: Next, error: unknown): void {
  next(toFailure(error));
}

function carryOut<Kind extends Exchange>(exchange: Kind, refuse: Refuse<Kind>, next: Next, verdict: Verdict): void {
  if (verdict === 'abandon') return;
  // Something else, such as a timeout, may have answered meanwhile.
  const isAnswered = exchange.status !== undefined;
  if (!isAnswered) writeHeaders(exchange);
  if (verdict === 'pass') exchange.follow(next());
  else if (!isAnswered) refuse(exchange).catch(fail.bind(undefined, next));
}

export function runGate<Kind extends Exchange>(exchange: Kind, refuse: Refuse<Kind>, next: Next): void {
  let verdict: Eventually<Verdict>;
  try {
    verdict = decide(exchange);
  } catch (error) {
    fail(next, error);
    return;
  }
  if (!(verdict instanceof Promise)) carryOut(exchange, refuse, next, verdict);
  else verdict.then((known) => carryOut(exchange, refuse, next, known), fail.bind(undefined, next));
}
