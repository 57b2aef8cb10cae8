// Names the keys in which Redis keeps the replies to one link's commands. Names are used again, so that there are few.
import { randomBytes } from 'node:crypto';
import { DAY_MS } from '../../../model/input.js';
import { guardKey } from '../script/keys.js';

/** There can be some in each of 16,384 slots, so they do not last long unless they must. */
const IN_EACH_SLOT_LASTS_MS = 60_000;

export interface Guard {
  readonly key: string;
  readonly lastsMs: number;
  /** Its command will not be asked about again. */
  free(): void;
}

export interface GuardNeed {
  readonly prefix: string;
  /** Puts it in its command's slot. Empty if the prefix does, or if there are no slots. */
  readonly hashTag: string;
  readonly mustLast: boolean;
}

export class Guards {
  readonly #linkId = randomBytes(9).toString('base64url');
  readonly #numbersInUse = new Map<string, Set<number>>();

  take({ prefix, hashTag, mustLast }: GuardNeed, allowedMs: number): Guard {
    const inUse = this.#numbersInUse.get(hashTag) ?? new Set();
    let number = 0;
    while (inUse.has(number)) number++;
    this.#numbersInUse.set(hashTag, inUse.add(number));
    return {
      key: guardKey(prefix, this.#linkId, number, hashTag),
      lastsMs: allowedMs + (hashTag === '' || mustLast ? DAY_MS : IN_EACH_SLOT_LASTS_MS),
      free: () => inUse.delete(number) && inUse.size === 0 && this.#numbersInUse.delete(hashTag),
    };
  }
}
