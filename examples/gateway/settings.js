export const LIMITS = { perIp: 300, perIpInFlight: 8, global: 1000, inFlight: 32 };

/** The key of the limits that all clients share. */

/** Charged before a call, and then settled to what the upstream says that it used. */
export const ESTIMATED_TOKENS = 500;

const FREE = { requestsPerMinute: 100, tokensPerMinute: 20_000, callsInFlight: 6, callsPerMonth: 10_000, weight: 1 };
const PRO = { requestsPerMinute: 250, tokensPerMinute: 100_000, callsInFlight: 8, callsPerMonth: 1e6, weight: 3 };

/** Stands in for a database, with a row for each API key. */
export const tenants = new Map([
  ['alice', { id: 'alice', ...FREE }],
  ['bob', { id: 'bob', ...FREE }],
  ['carol', { id: 'carol', ...PRO }],
  ['dave', { id: 'dave', ...FREE, tokensPerMinute: 10_000 }],
  ['erin', { id: 'erin', ...FREE, callsPerMonth: 40 }],
  ['frank', { id: 'frank', ...FREE, callsInFlight: 3 }],
]);
