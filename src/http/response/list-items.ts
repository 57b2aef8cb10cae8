// A limiter's items in the two IETF lists. Joining text is much of what a request costs, so the last of each is kept.
import type { View } from '../../model/spec.js';
import type { Store } from '../../model/store.js';

/** The largest integer of a structured field. */
export const MAX_FIELD_INTEGER = 999_999_999_999_999;

function joined(list: string, item: string): string {
  return list === '' ? item : `${list}, ${item}`;
}

export class ListItems {
  /** The name that clients see. A structured field holds printable ASCII only, so the rest is percent-encoded. */
  readonly label: string;
  /** How each of its items begins. */
  readonly start: string;
  readonly #store: Store;
  readonly #firstStateStart: string;
  readonly #laterStateStart: string;
  #stateEnd = { seconds: -1, text: '' };
  #policies = { before: '', limit: -1, text: '' };

  constructor(store: Store, label = store.spec.name.toWellFormed().replace(/[^\x20-\x7e]+/g, encodeURIComponent)) {
    this.label = label;
    this.start = `"${label.replace(/["\\]/g, '\\$&')}";`;
    this.#store = store;
    this.#firstStateStart = `${this.start}r=`;
    this.#laterStateStart = `, ${this.start}r=`;
  }

  /** The `RateLimit` list with this limiter's item added. */
  addState(list: string, remaining: number, resetSeconds: number): string {
    const start = list === '' ? this.#firstStateStart : list + this.#laterStateStart;
    if (this.#store.holdsPermits) return start + remaining;
    if (resetSeconds !== this.#stateEnd.seconds) this.#stateEnd = { seconds: resetSeconds, text: `;t=${resetSeconds}` };
    return start + remaining + this.#stateEnd.text;
  }

  /** Draft 12 has other letters, and can tell a cost. */
  addDraft12State(list: string, remaining: number, resetSeconds: number, cost: number): string {
    const reset = this.#store.holdsPermits ? '' : `;w=${resetSeconds}`;
    const price = cost === 1 ? '' : `;c=${Math.min(cost, MAX_FIELD_INTEGER)}`;
    return joined(list, `${this.start}a=${remaining}${reset}${price}`);
  }

  /** The `RateLimit-Policy` list likewise, with the limit as it stands now. */
  addPolicy(before: string, view: View | undefined): string {
    const limit = this.#store.limit(view);
    if (limit !== this.#policies.limit || before !== this.#policies.before)
      this.#policies = { before, limit, text: joined(before, this.start + this.#parameters(limit)) };
    return this.#policies.text;
  }

  #parameters(limit: number): string {
    if (this.#store.holdsPermits) return `q=${limit};qu="concurrent-requests"`;
    // The header knows only whole seconds, so 10 per 250 ms is told as 40 per second.
    const { windowMs } = this.#store.spec;
    const windowSeconds = Math.ceil(windowMs / 1000);
    const quota = windowMs % 1000 === 0 ? limit : Math.floor((limit * windowSeconds * 1000) / windowMs);
    return `q=${Math.min(quota, MAX_FIELD_INTEGER)};w=${windowSeconds}`;
  }
}

const byStore = new WeakMap<Store, ListItems>();

export function listItemsOf(store: Store): ListItems {
  let items = byStore.get(store);
  if (items === undefined) {
    items = new ListItems(store);
    byStore.set(store, items);
  }
  return items;
}
