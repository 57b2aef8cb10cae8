// Moves tenants' use of a monthly quota from a host limiter to Redis. Stop the app first, and run it once on each machine.
// A limiter keeps no key's text, so the ids come from your own records.

/** `periodEnd` is for tenants with a billing period of their own. */
export async function moveToRedis(onHost, onRedis, tenants) {
  // Under the highest limit there is, what remains tells the use of any plan.
  const limit = 1e12;
  for (const { id, periodEnd: resetAt } of tenants) {
    const { remaining, allowed: isOpen } = onHost.with({ limit, resetAt }).peek(id, 0);
    if (!isOpen) throw new Error('A blocked tenant shows no use. Wait for its block to end, or leave it out.');
    const { allowed } = await onRedis.with({ limit, resetAt }).consume(id, limit - remaining);
    if (!allowed) throw new Error('Redis did not take a charge. Run this again to go on from there.');
    // So that a second run moves nothing twice.
    onHost.reset(id);
  }
}
