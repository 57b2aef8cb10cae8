// The waiters of one tenant, at one priority, in one queue.

/** What a line needs of a waiter. */
export interface InLine<Self extends InLine<Self>> {
  readonly arrival: number;
  readonly cost: number;
  line: Line<Self> | undefined;
  ahead: Self | undefined;
  behind: Self | undefined;
}

export class Line<Member extends InLine<Member>> {
  readonly priority: number;
  first: Member | undefined;
  last: Member | undefined;
  count = 0;
  cost = 0;
  crowdSlot = -1;
  bucketSlot = -1;

  constructor(priority: number) {
    this.priority = priority;
  }

  /** In the order of arrival. One that comes over from another queue is usually the oldest, and any other the newest. */
  add(member: Member): void {
    let ahead = this.first !== undefined && member.arrival < this.first.arrival ? undefined : this.last;
    if (ahead !== undefined && member.arrival < ahead.arrival) ahead = this.#lastBefore(member, ahead);
    this.#link(member, ahead === undefined ? this.first : ahead.behind);
    this.#link(ahead, member);
    member.line = this;
    this.count++;
    this.cost += member.cost;
  }

  /** It searches from both ends. */
  #lastBefore({ arrival }: Member, last: Member): Member | undefined {
    for (
      let [front, back] = [this.first as Member, last];
      ;
      front = front.behind as Member, back = back.ahead as Member
    ) {
      if (front.arrival > arrival) return front.ahead;
      if (back.arrival < arrival) return back;
    }
  }

  remove(member: Member): void {
    this.#link(member.ahead, member.behind);
    member.line = member.ahead = member.behind = undefined;
    this.count--;
    this.cost -= member.cost;
  }

  #link(ahead: Member | undefined, behind: Member | undefined): void {
    if (ahead === undefined) this.first = behind;
    else ahead.behind = behind;
    if (behind === undefined) this.last = ahead;
    else behind.ahead = ahead;
  }
}

/** The lowest priority, then the longest line, then the newest waiter. */
export function givesWayBefore<Member extends InLine<Member>>(line: Line<Member>, other: Line<Member>): boolean {
  const newer = (line.last?.arrival ?? 0) - (other.last?.arrival ?? 0);
  return (other.priority - line.priority || line.count - other.count || newer) > 0;
}
