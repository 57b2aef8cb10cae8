import { describe } from 'vitest';
import { arithmeticCases } from './arithmetic.js';
import type { Backend } from './backend.js';
import { correctionCases } from './corrections.js';
import { keyCases } from './keys.js';

export type { Backend, Kind, Options } from './backend.js';

/** The answers that every engine and store must give. Each call is awaited, so a remote limiter fits. */
export function conformanceSuite(backend: Backend): void {
  describe(`conformance of ${backend.name}`, () => {
    describe('arithmetic', () => arithmeticCases(backend));
    describe('keys', () => keyCases(backend));
    describe('corrections', () => correctionCases(backend));
  });
}
