/** Charged before a call, and then settled to what the upstream says that it used. */
export const ESTIMATED_TOKENS = 500;

/** The plans' shares of the upstream, when requests have to wait. */
export const WEIGHTS = { free: 1, pro: 3 };

/** Stands in for a database, with a row for each API key. */
export const tenants = new Map(
  ['alice', 'bob', 'carol', 'dave', 'erin', 'frank'].map((id) => [id, { id, plan: id === 'carol' ? 'pro' : 'free' }]),
);
