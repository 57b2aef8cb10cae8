/** A binary heap whose items can change or leave. Each keeps its place in its own field `slot`, -1 while it is out. */
export class Heap<Slot extends string, Item extends Record<Slot, number>> {
  /** The first is the top, and the rest are in no useful order. */
  readonly items: Item[] = [];
  readonly #slot: Slot;
  readonly #isBefore: (item: Item, other: Item) => boolean;

  constructor(slot: Slot, isBefore: (item: Item, other: Item) => boolean) {
    this.#slot = slot;
    this.#isBefore = isBefore;
  }

  /** Adds the item, or moves it to where it now belongs. */
  place(item: Item): void {
    const { items } = this;
    if (items.length === 1 && items[0] === item) return;
    let at = item[this.#slot] < 0 ? items.push(item) - 1 : item[this.#slot];
    for (; at > 0 && this.#isBefore(item, items[(at - 1) >> 1]); at = (at - 1) >> 1)
      this.#put(items[(at - 1) >> 1], at);
    for (let child = 2 * at + 1; child < items.length; at = child, child = 2 * at + 1) {
      if (child + 1 < items.length && this.#isBefore(items[child + 1], items[child])) child++;
      if (!this.#isBefore(items[child], item)) break;
      this.#put(items[child], at);
    }
    this.#put(item, at);
  }

  remove(item: Item): void {
    const [at, last] = [item[this.#slot], this.items.pop() as Item];
    (item as Record<Slot, number>)[this.#slot] = -1;
    if (last === item) return;
    this.#put(last, at);
    this.place(last);
  }

  #put(item: Item, at: number): void {
    this.items[at] = item;
    (item as Record<Slot, number>)[this.#slot] = at;
  }
}
