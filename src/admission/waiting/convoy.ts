// Joint waiters of one tenant that need the same two contended queues. Only their leader goes back and forth between the
// two, and the rest stand aside in their order, so that a grant costs the same however many wait.
import { Line } from './line.js';
import type { Queue } from './queue.js';
import { type Queues, queuesOf } from './queues.js';
import type { Waiter, WaiterQueue } from './waiter.js';

export interface Traveller extends Waiter {
  convoy: Convoy | undefined;
  /** Stands in the queue of that name. */
  rejoin(place: string): void;
}

/** A queue can be forgotten and made again, and this stays the same. */
export function placeOf({ account, name }: Pick<Queue, 'account' | 'name'>): string {
  return `${account.store.id} ${name}`;
}

const convoys = new Map<string, Convoy>();

export class Convoy implements WaiterQueue {
  readonly name: string;
  #leader: Traveller;
  readonly #followers: Line<Waiter>;
  /** Where followers count as waiting. */
  readonly #queues: Queues;

  private constructor(name: string, leader: Traveller) {
    this.name = name;
    this.#leader = leader;
    this.#followers = new Line(leader.wait.priority);
    this.#queues = queuesOf(leader.account.store);
  }

  /** For a waiter that has left one place for another. True if it now follows, and so stands in neither. */
  static follows(waiter: Traveller, from: string, to: string): boolean {
    const name = JSON.stringify([[from, to].sort(), waiter.wait.priority, waiter.wait.tenant]);
    if (waiter.convoy?.name !== name) waiter.convoy?.handOn(waiter, from);
    const convoy = convoys.get(name);
    if (convoy === undefined) convoys.set(name, new Convoy(name, waiter));
    if (convoy === undefined || convoy.#leader.arrival >= waiter.arrival) {
      waiter.convoy = convoy === undefined || convoy.#leader === waiter ? convoys.get(name) : undefined;
      return false;
    }
    convoy.#followers.add(waiter);
    convoy.#queues.count(convoy.#followers, 1);
    waiter.queue = convoy;
    return true;
  }

  /** The leader is done, or waits for something else. The next takes its place. */
  handOn(leader: Traveller, place: string): void {
    leader.convoy = undefined;
    const next = this.#followers.first as Traveller | undefined;
    if (next === undefined) return void convoys.delete(this.name);
    this.remove(next);
    this.#leader = next;
    next.convoy = this;
    next.rejoin(place);
  }

  remove(follower: Waiter): void {
    this.#followers.remove(follower);
    this.#queues.count(this.#followers, -1);
    follower.queue = undefined;
  }

  expire(follower: Waiter): void {
    follower.refuse('timeout');
  }

  wake(): void {
    this.#leader.queue?.wake();
  }

  serveFirst(): undefined {}
}
