// What a framework may be handed of what the application's callbacks return or throw.

/** Given `undefined` or `'route'`, a framework's `next` would let the request go on. */
export function toFailure(thrown: unknown): Error {
  if (typeof thrown === 'object' && thrown !== null) return thrown as Error;
  return new Error(`A rate limit callback threw ${String(thrown)}`, { cause: thrown });
}

/** Whether `respond` returned a body, and not the result of sending one. */
export function looksLikeBody(result: unknown): boolean {
  const isData = typeof result === 'string' || Array.isArray(result) || result instanceof Uint8Array;
  return isData || result?.constructor === Object || result instanceof Response;
}
