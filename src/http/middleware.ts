// The steps that node:http and Fastify share: both continue by calling back.
import type { Gate, Verdict } from './gate.js';
import type { Refusal } from './refusal.js';

export type Next = (error?: Error) => void;

export interface Framework<Request, Response> {
  /** Sets the headers, and arranges for the permits to return. */
  prepare(gate: Gate<Request>, verdict: Verdict, request: Request, response: Response): void;
  refuse(refusal: Refusal, request: Request, response: Response): Promise<void>;
}

/** Given `undefined` or `'route'`, `next` would let the request go on. */
function fail(next: Next, thrown: unknown): void {
  const isObject = typeof thrown === 'object' && thrown !== null;
  next(isObject ? (thrown as Error) : new Error(`A rate limit callback threw ${String(thrown)}`, { cause: thrown }));
}

export class Middleware<Request, Response> {
  readonly #framework: Framework<Request, Response>;

  constructor(framework: Framework<Request, Response>) {
    this.#framework = framework;
  }

  run(gate: Gate<Request>, request: Request, response: Response, next: Next): void {
    let verdict: Verdict | Promise<Verdict>;
    try {
      verdict = gate.decide(request);
    } catch (error) {
      fail(next, error);
      return;
    }
    if (verdict instanceof Promise) {
      verdict.then(
        (known) => this.#carryOut(gate, known, request, response, next),
        (error) => fail(next, error),
      );
    } else this.#carryOut(gate, verdict, request, response, next);
  }

  #carryOut(gate: Gate<Request>, verdict: Verdict, request: Request, response: Response, next: Next): void {
    this.#framework.prepare(gate, verdict, request, response);
    if (verdict.refusal === undefined) next();
    else this.#framework.refuse(verdict.refusal, request, response).catch((error) => fail(next, error));
  }
}
