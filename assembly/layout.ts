// The memory of one limiter. Every constant is a byte address or offset unless its name says otherwise, and each
// field begins where the one before it ends. docs/internals/kernel.md describes the parts.
//
//   areas | header | secret | seat owners | lanes | seats | rows | path lengths | records | what records extend to | extra
//
// Both engines and the facade take the layout from here. A change raises LAYOUT_VERSION, and may only add: host files
// of every earlier version are used in place, beside the release that made them. So a new field goes where they have
// zeros, and zero means that the kernel writes nothing that their release could not read.

export const LAYOUT_VERSION: i32 = 7;
/** It has one main table, no bucket's history, and no runs in a log. */
export const OLDEST_LAYOUT_VERSION: i32 = 6;

/** Time is counted in ticks of Unix time. Finer ticks would have threads fight over the NOW word. */
export const TICKS_PER_MS: f64 = 64;

const INT: i32 = 4;
const FLOAT: i32 = 8;
const WIDE: i32 = 16;
/** Two cache lines, since processors fetch them in pairs. */
const APART: i32 = 128;

/** Neither the kernel nor the engine touches these bytes, which also lets the optimiser fold offsets into loads. */
export const HOST_AREA: i32 = 0;
export const HOST_AREA_BYTES: i32 = 16384;
/** Nor these, which are for an adaptive limit. */
export const ADAPTIVE_AREA: i32 = HOST_AREA + HOST_AREA_BYTES;
export const ADAPTIVE_AREA_BYTES: i32 = 4096;
/** A rate limiter counts its resets there instead, by a part of the key's hash. */
export const RESET_COUNTS: i32 = ADAPTIVE_AREA;
export const RESET_COUNT_SLOTS: i32 = ADAPTIVE_AREA_BYTES >> 2;

// A record is a key's state where a cell cannot hold it. It never changes while a cell points at it.
export const CHUNK_VERSION: i32 = 0;
/** The cell that the record or body was last written for. */
export const CHUNK_CELL: i32 = CHUNK_VERSION + INT;
export const RECORD_NUMBER: i32 = CHUNK_CELL + INT;
/** Names the key's present spell of use, if a receipt was given in it. Else 0. */
export const RECORD_LIFE: i32 = RECORD_NUMBER + INT;
export const RECORD_BLOCKED_UNTIL: i32 = RECORD_LIFE + INT;
/** The capacity of the view that last charged the key, else 0. */
export const RECORD_CAPACITY: i32 = RECORD_BLOCKED_UNTIL + FLOAT;
export const RECORD_STATE: i32 = RECORD_CAPACITY + FLOAT;

export const FIXED_WINDOW_BYTES: i32 = RECORD_STATE + 2 * FLOAT;
export const TOKEN_BUCKET_BYTES: i32 = RECORD_STATE + WIDE + FLOAT;
export const LEAKY_BUCKET_BYTES: i32 = TOKEN_BUCKET_BYTES + FLOAT;
/** Followed by a float for each segment. */
export const SLIDING_WINDOW_BYTES: i32 = RECORD_STATE + 3 * FLOAT;
/** Followed by a float for each stamp that the record holds itself. */
export const SLIDING_LOG_BYTES: i32 = RECORD_STATE + 5 * FLOAT;
export const HOLDINGS_IN_RECORD: i32 = 3;
export const HOLDING_BYTES: i32 = 2 * INT;
export const PERMITS_BYTES: i32 = RECORD_STATE + FLOAT + HOLDINGS_IN_RECORD * HOLDING_BYTES;

// A body holds the stamps of a sliding log that has outgrown its record. It begins as a record does.
export const BODY_LENGTH: i32 = CHUNK_CELL + INT;
export const BODY_STAMPS: i32 = BODY_LENGTH + 2 * INT;

/** What a late refund needs to know of a bucket: see algorithms/history.ts. */
export const HISTORY_BYTES: i32 = 16 * FLOAT;

// A pool has chunks of one size: records, bodies of one length, or histories.
/** How many chunks have memory behind them. */
export const POOL_BACKED: i32 = 0;
/** In the pool of records, how many seats have. One swap changes this and POOL_BACKED. */
export const POOL_SEATS: i32 = POOL_BACKED + INT;
export const POOL_HANDED_OUT: i32 = POOL_SEATS + INT;
export const POOL_CURSOR: i32 = POOL_HANDED_OUT + INT;
export const POOL_LOOKS: i32 = POOL_CURSOR + INT;
export const POOL_AT: i32 = POOL_LOOKS + INT;
export const POOL_CHUNK_BYTES: i32 = POOL_AT + INT;
export const POOL_SIZE: i32 = POOL_CHUNK_BYTES + INT;
export const POOL_BYTES: i32 = POOL_SIZE + INT;

// The header. This part is fixed at creation.
export const WINDOW_TICKS: i32 = ADAPTIVE_AREA + ADAPTIVE_AREA_BYTES;
export const BLOCK_FOR_TICKS: i32 = WINDOW_TICKS + FLOAT;
/** The limiter's time at creation, rounded down. */
export const ORIGIN: i32 = BLOCK_FOR_TICKS + FLOAT;
/** How a key's state is packed into its cell: see algorithms/packed.ts. */
export const PACK_BASE: i32 = ORIGIN + FLOAT;
export const PACK_UNIT: i32 = PACK_BASE + WIDE;
export const PACK_COUNTS: i32 = PACK_UNIT + FLOAT;
export const ALGORITHM: i32 = PACK_COUNTS + FLOAT;
/** The rows at ROWS: those of the small table, or of the first main table if there is no small one. */
export const FIRST_ROW_COUNT: i32 = ALGORITHM + INT;
/** How many steps of a path come before the main tables. */
export const FRONT_STEPS: i32 = FIRST_ROW_COUNT + INT;
export const MIDDLE_AT: i32 = FRONT_STEPS + INT;
export const MIDDLE_ROW_COUNT: i32 = MIDDLE_AT + INT;
/** The first main table. LATER_TABLES has the same two fields for each of the others. */
export const MAIN_AT: i32 = MIDDLE_ROW_COUNT + INT;
export const MAIN_ROW_COUNT: i32 = MAIN_AT + INT;
export const PATH_LENGTHS_AT: i32 = MAIN_ROW_COUNT + INT;
/** Where record 0 would be. Records are numbered from 1. */
export const RECORDS_AT: i32 = PATH_LENGTHS_AT + INT;
export const RECORD_BYTES: i32 = RECORDS_AT + INT;
export const RING_LENGTH: i32 = RECORD_BYTES + INT;
export const FOLLOWS_CALENDAR: i32 = RING_LENGTH + INT;
export const EVICTS: i32 = FOLLOWS_CALENDAR + INT;
/** In place of 1, while a snapshot is restored. */
export const EVICTS_LATER: i32 = -1;
export const PLANES_AT: i32 = EVICTS + INT;
export const PLANE_BYTES: i32 = PLANES_AT + INT;
export const EXTRA_AT: i32 = PLANE_BYTES + INT;
/** How many main tables have their memory. */
export const OPEN_TABLES: i32 = EXTRA_AT + INT;

// Read by every decision.
export const NOW: i32 = (OPEN_TABLES + INT + APART - 1) & -APART;
export const SETTINGS_WORD: i32 = NOW + FLOAT;

// Seldom written.
export const OVERFULL_UNTIL: i32 = NOW + APART;
export const OVERFULL_FIRST_REST: i32 = OVERFULL_UNTIL + FLOAT;
export const OVERFULL_UNDER_SETTINGS: i32 = OVERFULL_FIRST_REST + FLOAT;
export const OVERFULL_EVICTS: i32 = OVERFULL_UNDER_SETTINGS + INT;
export const COUNTER_COUNT: i32 = 4;
/** What each seat counter summed to at the last `clear`. */
export const COUNTER_BASELINES: i32 = OVERFULL_EVICTS + INT;

// Fixed at creation too.
/** Set if a sliding log may store a stamp with a count. */
/** 0 in a file of layout 6, which has no runs in logs, and no packed permits or sliding windows. */
export const HAS_NEW_ENCODINGS: i32 = COUNTER_BASELINES + COUNTER_COUNT * FLOAT;
export const LATER_TABLE_COUNT: i32 = HAS_NEW_ENCODINGS + INT;
export const LATER_TABLES: i32 = LATER_TABLE_COUNT + INT;
export const TABLE_FIELDS_BYTES: i32 = 2 * INT;
const MAX_LATER_TABLES: i32 = 2;

/** The pool of records. After it come a log's pools of bodies, shortest first, up to one of size 0. */
export const RECORD_POOL: i32 = (LATER_TABLES + MAX_LATER_TABLES * TABLE_FIELDS_BYTES + APART - 1) & -APART;
/** A bucket's second pool. Each record has the chunk with its own number. */
export const HISTORY_POOL: i32 = RECORD_POOL + POOL_BYTES;
export const MAX_BODY_POOLS: i32 = 8;

/** Zeros: the record of a key that has used nothing. */
export const BLANK: i32 = RECORD_POOL + (2 + MAX_BODY_POOLS) * POOL_BYTES;

export const MAX_KEY_UNITS: i32 = 2000;
export const SECRET: i32 = BLANK + APART;
/** Four 64-bit numbers for the key's form, and four for each group of four UTF-16 units. */
export const SECRET_BYTES: i32 = 32 + MAX_KEY_UNITS * 8;

export const SEAT_COUNT: i32 = 256;
/** A 64-bit word a seat: the holder id (generation and seat number), then the owner's id plus one. */
export const SEAT_OWNERS: i32 = (SECRET + SECRET_BYTES + APART - 1) & -APART;

// Waiting threads meet in lanes, chosen by the key's hash.
export const LANES: i32 = SEAT_OWNERS + SEAT_COUNT * 2 * INT;
export const LANE_COUNT: i32 = 256;
export const LANE_SIGNAL: i32 = 0;
export const TURN_HOLDER: i32 = LANE_SIGNAL + INT;
export const TURN_KEY: i32 = TURN_HOLDER + INT;
export const TURN_IS_AWAITED: i32 = TURN_KEY + INT;
export const TURN_SINCE_MS: i32 = TURN_IS_AWAITED + INT;
export const TURN_COST: i32 = TURN_SINCE_MS + FLOAT;
export const LANE_BYTES: i32 = TURN_COST + FLOAT;

// A seat is one thread's own space. First its arguments.
export const SEATS: i32 = LANES + LANE_COUNT * LANE_BYTES;
export const HASH_LOW: i32 = 0;
export const HASH_HIGH: i32 = HASH_LOW + INT;
/** The caller's time is this plus READING_NS, which saves JavaScript turning a BigInt into a number. */
export const READING_MS: i32 = HASH_HIGH + INT;
export const READING_NS: i32 = READING_MS + FLOAT;
export const AMOUNT: i32 = READING_NS + FLOAT;
/** Negative where the view leaves the limiter's number alone. */
export const VIEW_LIMIT: i32 = AMOUNT + FLOAT;
export const VIEW_CAPACITY: i32 = VIEW_LIMIT + FLOAT;
export const VIEW_RESET_AT: i32 = VIEW_CAPACITY + FLOAT;
export const HOLDER: i32 = VIEW_RESET_AT + FLOAT;
export const KEYLESS_CELL: i32 = HOLDER + INT;
// Counters.
export const ALLOWED_COUNT: i32 = KEYLESS_CELL + INT;
export const DENIED_COUNT: i32 = ALLOWED_COUNT + FLOAT;
export const EVICTED_COUNT: i32 = DENIED_COUNT + FLOAT;
export const FULL_COUNT: i32 = EVICTED_COUNT + FLOAT;
// The seat's copy of the settings.
export const SEEN_SETTINGS: i32 = ALLOWED_COUNT + COUNTER_COUNT * FLOAT;
export const EPOCH: i32 = SEEN_SETTINGS + INT;
export const LIMIT: i32 = EPOCH + INT;
export const CAPACITY: i32 = LIMIT + FLOAT;
/** The burst or capacity as it was given; negative if it follows the limit. */
export const GIVEN_CAPACITY: i32 = CAPACITY + FLOAT;
/** The last limit that was not 0. */
export const RATE: i32 = GIVEN_CAPACITY + FLOAT;
export const DRAIN_OFFSET: i32 = RATE + FLOAT;
// What follows from the time alone, worked out once a tick.
export const MOMENT: i32 = DRAIN_OFFSET + WIDE;
export const DRAINED: i32 = MOMENT + FLOAT;
export const SEGMENT: i32 = DRAINED + WIDE;
/** The end of a fixed window that opens now. */
export const WINDOW_END: i32 = SEGMENT + FLOAT;
export const PACKED_RESTS_BELOW: i32 = WINDOW_END + FLOAT;
export const PACKED_UNUSED: i32 = PACKED_RESTS_BELOW + FLOAT;
export const PACKED_PER_COST: i32 = PACKED_UNUSED + FLOAT;
export const PACKED_PER_TICK: i32 = PACKED_PER_COST + FLOAT;
export const PACKED_USE_BELOW: i32 = PACKED_PER_TICK + FLOAT;
// The numbers that the call is judged by, and its results.
export const CALL_LIMIT: i32 = PACKED_USE_BELOW + FLOAT;
export const CALL_CAPACITY: i32 = CALL_LIMIT + FLOAT;
export const CALL_WINDOW_END: i32 = CALL_CAPACITY + FLOAT;
export const USED: i32 = CALL_WINDOW_END + FLOAT;
export const RETRY_TICKS: i32 = USED + FLOAT;
export const REST_TICKS: i32 = RETRY_TICKS + FLOAT;
// A receipt says where a charge went. It is a result of a charge and an argument of its refund.
export const RECEIPT_STAMP: i32 = REST_TICKS + FLOAT;
export const RECEIPT_LIFE: i32 = RECEIPT_STAMP + FLOAT;
export const FENCE: i32 = RECEIPT_LIFE + INT;
// The queue of a leaky bucket.
export const PLACE: i32 = FENCE + INT;
export const PLACE_SPENT: i32 = PLACE + WIDE;
export const BOOKED: i32 = PLACE_SPENT + FLOAT;
/** A bucket's level, for the verb RESTORE. */
export const RESTORED_LEVEL: i32 = BOOKED + FLOAT;
// The rest of a bucket's receipt, which RESTORE has no use for.
export const RECEIPT_POSITION: i32 = RESTORED_LEVEL;
/** How much of the charge has not been refunded yet. */
export const RECEIPT_HELD: i32 = RECEIPT_POSITION + FLOAT;
// Scratch.
export const WIDE_SCRATCH: i32 = RESTORED_LEVEL + WIDE;
/** The state of a packed key, as a record. */
export const UNPACKED: i32 = WIDE_SCRATCH + WIDE;
/** The record of a bucket with a rate of its own, measured as the others are, or of a window with a new end. */
export const CONVERTED: i32 = UNPACKED + LEAKY_BUCKET_BYTES;
export const TOUCHED: i32 = CONVERTED + LEAKY_BUCKET_BYTES;
export const WANTED_STAMPS: i32 = TOUCHED + INT;
/** The spare record of the seat's last owner, which is likely to be free. */
export const FORMER_SPARE: i32 = WANTED_STAMPS + INT;
/** The cell, and its word, that the present verb is applied to. */
export const READ_CELL: i32 = FORMER_SPARE + INT;
export const READ_WORD: i32 = READ_CELL + INT;

/** Set when a denial begins a lockout, for `track`, which clears it. */
export const HAS_LOCKED_OUT: i32 = READ_WORD + FLOAT;

// The seat's share of each gauge. The kernel does not touch these.
export const PERMITS_HELD: i32 = HAS_LOCKED_OUT + FLOAT;
export const WAITERS: i32 = PERMITS_HELD + FLOAT;
/** How often its thread has given the limiter to `withRedis`. */
export const REDIS_USERS: i32 = WAITERS + FLOAT;
export const GAUGES_END: i32 = REDIS_USERS + FLOAT;

// Other threads read from here to the batch. First the chunks that this seat holds. A chunk only ever moves down
// this list, so a thread that reads the list in order cannot miss one.
export const HELD_CHUNKS: i32 = GAUGES_END;
export const INCOMING: i32 = HELD_CHUNKS;
export const SECOND_SPARE: i32 = INCOMING + INT;
export const SPARE: i32 = SECOND_SPARE + INT;
export const SPARE_BODY: i32 = SPARE + INT;
export const BODY_IN_USE: i32 = SPARE_BODY + INT;
export const HELD_CHUNKS_END: i32 = BODY_IN_USE + INT;
/** Two buffers in which this seat publishes new settings. */
export const SETTINGS_BUFFERS: i32 = (HELD_CHUNKS_END + APART - 1) & -APART;
export const SETTINGS_BUFFER_BYTES: i32 = 8 * FLOAT;

/** The verdicts come back as the bits of one integer. */
export const BATCH_LENGTH: i32 = 32;
/** Eight bytes a key: first its form, or an integer key itself, and then its hash. */
export const BATCH: i32 = SETTINGS_BUFFERS + 2 * SETTINGS_BUFFER_BYTES;
/** Staged keys, each padded with zeros to a multiple of eight bytes. */
export const KEY_TEXT: i32 = BATCH + BATCH_LENGTH * FLOAT;
export const KEY_TEXT_BYTES: i32 = (MAX_KEY_UNITS * 2 + APART) & -APART;
export const SEAT_BYTES: i32 = KEY_TEXT + KEY_TEXT_BYTES;

// A row is one cache line of four cells: their hashes, then their words. A cell's address is that of its hash.
export const ROWS: i32 = (SEATS + SEAT_COUNT * SEAT_BYTES + 4095) & -4096;
export const CELLS_PER_ROW: i32 = 4;
export const CELL_STEP: i32 = 8;
export const CELL_WORD: i32 = CELLS_PER_ROW * CELL_STEP;
export const ROW_BYTES: i32 = 2 * CELL_WORD;
/** At 1.5 cells a key about one row in three is full, so this many on one path are with odds below 10^-10. */
export const MAX_MAIN_STEPS: i32 = 24;

/** A cell's word carries the number of `clear` calls modulo this. */
export const EPOCH_LABELS: i32 = 32;
/** Each `clear` sweeps one slice of the table, so that no word is left when its label comes round again. */
export const SWEEP_SLICES: i32 = EPOCH_LABELS - 2;
