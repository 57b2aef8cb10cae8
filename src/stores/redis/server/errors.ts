// What an error says of the command that met it.

/** Redis begins an error with a code. One without is the client's own, and Redis has said nothing. */
const REDIS_ERROR = /^[A-Z]{3,} /;
/** Redis gives these before it runs anything, for a set of keys of which each alone may be fine. */
const KEY_SET_ERRORS = ['CROSSSLOT', 'TRYAGAIN', 'ASK', 'NOPERM'];

export function isFromRedis(error: unknown): boolean {
  return error instanceof Error && REDIS_ERROR.test(error.message);
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof Error && error.message.startsWith(code);
}

export function isAboutKeySet(error: unknown): boolean {
  return KEY_SET_ERRORS.some((code) => hasCode(error, code));
}
