// `list` and `top` on Redis, which keeps each key's use and no totals.
import { parseCount } from '../../model/input.js';
import { keyIn } from '../../stores/redis/script/keys.js';
import type { RedisStore } from '../../stores/redis/store.js';
import type { Request } from './arguments.js';
import type { RedisPlace } from './place.js';
import { limitText } from './policies.js';
import { durationText, keyText, numberText, quoted, type Result, table, windowText } from './text.js';

const KEYS_A_SCAN = '1000';
const MOST_SHOWN = 10_000;

/** In batches. A key can come twice while Redis grows its table. */
async function* keysOf({ redis }: RedisPlace, { sender: { stem } }: RedisStore): AsyncGenerator<string[]> {
  const pattern = `${stem.replace(/[*?[\]\\]/g, '\\$&')}:*`;
  for (const send of await redis.masters()) {
    let cursor = '0';
    do {
      const [next, names] = (await send('SCAN', cursor, 'MATCH', pattern, 'COUNT', KEYS_A_SCAN)) as [string, string[]];
      yield names.flatMap((name) => keyIn(stem, name) ?? []);
      cursor = `${next}`;
    } while (cursor !== '0');
  }
}

export async function list(place: RedisPlace): Promise<Result> {
  const rows = [];
  for (const { name, spec, numbers } of place.policy.limits) {
    const countKeys = async (store: RedisStore) => {
      let keys = 0;
      for await (const batch of keysOf(place, store)) keys += batch.length;
      return { keys };
    };
    const { keys } = spec.adaptive ? { keys: undefined } : await place.withCounts(name, countKeys);
    rows.push({
      name,
      algorithm: spec.kind,
      limit: numbers.limit,
      windowMs: spec.windowMs,
      calendar: spec.calendar,
      keys,
    });
  }
  const text = table(
    [
      ['LIMITER', 'left', ({ name }) => quoted(name)],
      ['ALGORITHM', 'left', ({ algorithm }) => algorithm],
      ['LIMIT', 'right', ({ limit }) => limitText({ limit, capacity: undefined })],
      ['WINDOW', 'right', windowText],
      ['KEYS', 'right', ({ keys }) => numberText(keys)],
    ],
    rows,
  );
  const isEmpty = rows.every(({ keys }) => !keys);
  return {
    data: rows,
    text,
    note: isEmpty ? 'Redis has no keys of this policy. If the app has a prefix, give --prefix.' : undefined,
  };
}

export async function top(place: RedisPlace, { operands, options }: Request): Promise<Result> {
  const count = parseCount('count', options.count ?? 10, 0, MOST_SHOWN);
  const keys = await place.withCounts(operands.LIMITER, async (store) => {
    const useOf = async (key: string) => {
      const state = await store.account(key, undefined).state();
      if (state === undefined) throw store.remote.unavailable();
      return { key, used: state.used, blockedForMs: state.blockedMs };
    };
    let heaviest: Awaited<ReturnType<typeof useOf>>[] = [];
    for await (const batch of keysOf(place, store)) {
      const byKey = new Map([...heaviest, ...(await Promise.all(batch.map(useOf)))].map((each) => [each.key, each]));
      const busy = [...byKey.values()].filter(({ used, blockedForMs }) => used > 0 || blockedForMs > 0);
      heaviest = busy.sort((a, b) => b.used - a.used).slice(0, count);
    }
    return heaviest;
  });
  const text = table(
    [
      ['USED', 'right', ({ used }) => numberText(used)],
      ['BLOCKED FOR', 'right', ({ blockedForMs }) => durationText(blockedForMs)],
      ['KEY', 'left', keyText],
    ],
    keys,
  );
  return { data: keys, text: keys.length > 0 ? text : 'No key has used anything.' };
}
