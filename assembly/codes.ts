// The numbers that cross between the facade and a kernel.

// Algorithms. The buckets come first, so that one comparison finds both.
export const TOKEN_BUCKET: i32 = 0;
export const LEAKY_BUCKET: i32 = 1;
export const FIXED_WINDOW: i32 = 2;
export const SLIDING_WINDOW: i32 = 3;
export const SLIDING_LOG: i32 = 4;
export const PERMITS: i32 = 5;

// The form of a staged key: its size in 16-bit units, with a kind above that unless it is plain UTF-16.
export const FORM_UNITS_MASK: i32 = 0xffff;
export const INTEGER_FORM: i32 = 0x10004;
export const DIGEST_FORM: i32 = 0x20010;
export const NO_KEY_FORM: i32 = 0x30000;
/** Text at a byte a character. Its length goes in the bits above the kind. */
export const NARROW_FORM: i32 = 0x40000;
/** The seat holds the key's hash already. */
export const HASHED_FORM: i32 = -1;
/** In place of a form or an outcome: the kernel leaves this string to be staged by JavaScript. */
export const NOT_READ: i32 = -4;

// Verbs.
export const TAKE: i32 = 0;
/** Charges whether or not the amount fits. */
export const CHARGE: i32 = 1;
export const REFUND: i32 = 2;
export const BLOCK: i32 = 3;
export const RESET: i32 = 4;
/** Books a place in the queue of a leaky bucket. */
export const BOOK: i32 = 5;
/** Leaves that queue, if it is time. */
export const LEAVE: i32 = 6;
/** Charges an entry of a snapshot, under the rate and capacity that the seat's view holds. */
export const RESTORE: i32 = 7;
export const VERB_MASK: i32 = 7;

// Modifiers of a verb.
/** Answers without changing anything. */
export const DRY: i32 = 8;
/** Fills in the seat's results. */
export const DESCRIBED: i32 = 16;
/** A denial starts the `blockFor` lockout. */
export const LOCKS_OUT: i32 = 32;
export const COUNTED: i32 = 64;
/** The receipt of this charge will be kept. Without it, a `TAKE` need leave none. */
export const REFUNDABLE: i32 = 128;
/** The seat holds a view's numbers. */
export const VIEWED: i32 = 256;
/** Set by the kernel on a `CHARGE` to a log, when no body is to be had. */
export const WITHOUT_BODY: i32 = 512;

/** In place of a receipt's stamp: refund from whatever counts now. */
export const NO_STAMP: f64 = -1;
/** In place of a receipt's life, for a charge that was not `REFUNDABLE`. A fixed window's stamp is then its end. */
export const ANY_LIFE: i32 = 1;

// Bits of an outcome. None set is a plain denial.
export const DENIED: i32 = 0;
export const PASSED: i32 = 1;
/** The key's state changes. Unless the verb is dry, the spare record holds the new one. */
export const WRITES: i32 = 2;
export const TABLE_FULL: i32 = 4;
export const NEVER_FITS: i32 = 8;
export const BLOCKED: i32 = 16;
/** A queued caller's place has not come up yet. */
export const EARLY: i32 = 32;

// Outcomes that never leave the kernel.
export const RETRY: i32 = -1;
export const NEEDS_RECORD: i32 = -2;
export const NEEDS_BODY: i32 = -3;
