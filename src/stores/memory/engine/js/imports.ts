/** What a kernel gets from its engine. The functions run in the middle of a call, so none may call the kernel. */
export interface Imports {
  /** The address of the thread's seat. */
  seat: number;
  algorithm: number;
  /** Copies the current settings into the seat. */
  refreshSettings(): void;
  /** The tick at which the calendar period that holds this one ends. */
  periodEnd(nowTicks: number): number;
  /** Opens the next main table. 0 if there is no memory for that. */
  openTable(table: number): number;
  /** Gives a pool more chunks. 0 likewise. */
  grow(pool: number): number;
  reportFull(): void;
  reportEviction(): void;
}
