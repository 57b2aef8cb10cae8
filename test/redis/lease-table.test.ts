import { describe, expect, it } from 'vitest';
import { LEASE_TABLE_BYTES, type Lease, LeaseTable } from '../../src/stores/redis/leases/table.js';

const HASH = { low: 0, high: 7 };
const SLOT_BYTES = 112;

function termsFrom(base: number) {
  const [expiresAtMs, deniesUntilMs, drainedAtMs, blockedUntilMs, used, wanted, stamp, life] = Array.from(
    { length: 8 },
    (_, index) => base + index + 0.1,
  );
  const integers = { limit: base + 8, capacity: base + 10, generation: base + 9 };
  return { expiresAtMs, deniesUntilMs, drainedAtMs, blockedUntilMs, used, wanted, stamp, life, ...integers };
}

function tableWith(base: number, tokens: number): LeaseTable {
  const table = new LeaseTable(new SharedArrayBuffer(LEASE_TABLE_BYTES));
  table.write(0, HASH, termsFrom(base), tokens);
  return table;
}

describe('the lease table', () => {
  it('never pairs tokens with the terms of a writer that stopped half way', () => {
    const next = new Uint8Array(tableWith(5000, 9).buffer);
    const found = [];
    // From the end of the word and the hash to the end of the terms.
    for (let written = 16; written < SLOT_BYTES; written += 4) {
      const table = tableWith(1000, 5);
      new Uint8Array(table.buffer).set(next.subarray(8, written), 8);
      found.push(table.find(HASH));
    }
    expect(found[0]).toMatchObject({ ...termsFrom(1000), tokens: 5 });
    expect(found.at(-1)).toBeUndefined();
    for (const lease of found.filter(Boolean)) expect(lease).toEqual(found[0]);
  });

  it('lets no thread spend from a lease that was spent, ended or replaced since it looked', () => {
    const table = tableWith(1000, 5);
    const changes = [
      () => table.spend(table.find(HASH) as Lease, 1),
      () => table.write(0, HASH, termsFrom(2000), 4),
      () => table.remove(HASH),
    ];
    for (const change of changes) {
      const seen = table.find(HASH) as Lease;
      change();
      expect(table.spend(seen, 1)).toBe(false);
    }
  });

  it('gives a refill to one thread, until it ends or is too old', () => {
    const table = tableWith(1000, 0);
    const nowMs = 2 ** 31 - 20;
    const isGranted = (atMs: number) => typeof table.beginRefill(HASH, atMs, 50) === 'function';
    const endFirst = table.beginRefill(HASH, nowMs, 50) as () => void;
    expect([isGranted(nowMs + 40), isGranted(nowMs + 60)]).toEqual([false, true]);
    endFirst();
    expect(isGranted(nowMs + 70)).toBe(false);
  });
});
