// The steps that node:http, its upgrades and Fastify share: all continue by calling back.
import type { Eventually } from '../model/eventually.js';
import { toFailure } from './callbacks.js';
import type { Exchange } from './exchange.js';
import type { Gate, Ruling } from './gate.js';
import type { Refusal } from './refusal.js';

export type Next = (error?: Error) => unknown;
export type Refuse<Kind extends Exchange> = (refusal: Refusal, exchange: Kind) => Promise<void>;

function carryOut<Kind extends Exchange>(ruling: Ruling, exchange: Kind, refuse: Refuse<Kind>, next: Next): void {
  if (ruling === 'abandoned') return;
  const refusal = ruling === 'exempt' ? undefined : ruling.refusal;
  // Something else, such as a timeout, may have answered meanwhile.
  const isAnswered = exchange.status !== undefined;
  if (ruling !== 'exempt' && !isAnswered) ruling.writeHeaders(exchange);
  if (refusal === undefined) exchange.follow(next());
  else if (!isAnswered) refuse(refusal, exchange).catch((error) => next(toFailure(error)));
}

export function runGate<Kind extends Exchange>(gate: Gate, exchange: Kind, refuse: Refuse<Kind>, next: Next): void {
  let ruling: Eventually<Ruling>;
  try {
    ruling = gate.decide(exchange);
  } catch (error) {
    next(toFailure(error));
    return;
  }
  if (ruling instanceof Promise) {
    ruling.then(
      (known) => carryOut(known, exchange, refuse, next),
      (error) => next(toFailure(error)),
    );
  } else carryOut(ruling, exchange, refuse, next);
}
