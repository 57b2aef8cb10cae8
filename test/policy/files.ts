import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { reserveAll } from 'weirgate';
import { loadPolicy } from 'weirgate/policy';

export const CORE = Symbol.for('weirgate.policy.1');

export const SAMPLE = `limits:
  per-ip: { algorithm: tokenBucket, limit: 20, window: 1h, burst: 40, per: ip }
  logins: { algorithm: slidingLog, limit: 5, window: 15 min, per: ip, when: { method: POST, path: /login } }
  requests: { algorithm: tokenBucket, limit: 60, window: 1h, per: tenant }
  tokens: { algorithm: slidingWindow, limit: 10000, window: 1h, per: tenant, cost: tokens }
  monthly: { algorithm: fixedWindow, limit: 1000, calendar: month, per: tenant, resetAt: periodEnd }
  upstream: { algorithm: concurrency, limit: 200, per: all }
  exports: { algorithm: fixedWindow, limit: 3, window: 1h, per: [tenant, ip], when: { path: /export/:id }, shadow: true }
plans:
  free: {}
  pro: { requests: { limit: 600, burst: 1000 }, tokens: 200000, monthly: unlimited }
overrides:
  - { when: { tenant: acme }, limits: { requests: 2000 }, until: 2999-03-01T00:00:00Z }
`;

export const FACTS = {
  ip: '192.0.2.1',
  method: 'GET',
  path: '/',
  tenant: 't',
  plan: 'free',
  tokens: 10,
  periodEnd: null,
};

export function fileWith(text: string | Uint8Array, name = 'limits.yaml'): string {
  const folder = mkdtempSync(join(tmpdir(), 'weirgate-policy-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

export function open(text: string, options = {}) {
  const path = fileWith(text);
  const policy = loadPolicy(path, options);
  onTestFinished(() => policy.close());
  return {
    path,
    policy,
    /** Without waiting for the watch. */
    edit(newText: string) {
      writeFileSync(path, newText);
      policy[CORE].reload();
    },
    /** The most that passes at once, for each limit that the facts meet. */
    capacities(facts: object): Record<string, number> {
      const claims = policy.claims(facts);
      const { reservations, cancel } = reserveAll(claims);
      cancel();
      return Object.fromEntries(claims.map(({ limiter }, index) => [limiter.name, reservations[index].capacity]));
    },
  };
}

/** Fixed windows of an hour for each tenant, with these limits. */
export function hourly(limits: Record<string, number | string>, more = ''): string {
  const line = ([name, limit]) =>
    `  ${name}: { algorithm: fixedWindow, limit: ${limit}, window: 1h, per: tenant, maxKeys: 100${more} }\n`;
  return `limits:\n${Object.entries(limits).map(line).join('')}`;
}

export function warnings(): string[] {
  const messages: string[] = [];
  const listener = (warning) => warning.code === 'WEIRGATE_POLICY_KEPT' && messages.push(warning.message);
  process.on('warning', listener);
  onTestFinished(() => void process.off('warning', listener));
  return messages;
}
