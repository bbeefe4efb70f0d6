// A group's unacknowledged messages. A fetch leases consecutive ids on the same terms, so they are kept as runs.
import {
  byStart,
  countIds,
  type Range,
  rangeFrom,
  type Ranges,
  rangeWith,
  subtract,
  toRanges,
} from "./ranges.ts"
import type { Pending } from "./state.ts"

export type Run = Range & Omit<Pending, "id">

const continues = (last: Run, next: Run) =>
  last.to === next.from &&
  last.lane === next.lane &&
  last.deliveries === next.deliveries &&
  last.until === next.until &&
  last.holder === next.holder

const join = (runs: ReadonlyArray<Run>) => {
  const joined: Array<Run> = []
  for (const run of runs.toSorted(byStart)) {
    const last = joined.at(-1)
    if (last !== undefined && continues(last, run)) joined[joined.length - 1] = { ...last, to: run.to }
    else joined.push(run)
  }
  return joined
}

export const runOf = ({ id, lane, deliveries, until, holder }: Pending): Run => ({
  from: id,
  to: id + 1,
  lane,
  deliveries,
  until,
  holder,
})

/** Immutable. One that comes from the store is unpacked only if a command looks into it. */
export class PendingSet {
  static readonly empty = new PendingSet(0, [])
  readonly size: number
  #runs: ReadonlyArray<Run> | (() => ReadonlyArray<Run>)

  constructor(size: number, runs: ReadonlyArray<Run> | (() => ReadonlyArray<Run>)) {
    this.size = size
    this.#runs = runs
  }

  /** In id order. */
  get runs(): ReadonlyArray<Run> {
    if (typeof this.#runs === "function") this.#runs = this.#runs()
    return this.#runs
  }

  get(id: number): Run | undefined {
    return rangeWith(this.runs, id)
  }

  /** Gives this same set if it has none of the ids. */
  without(ids: Ranges): PendingSet {
    const overlaps = ({ from, to }: Range) => (rangeFrom(this.runs, from)?.from ?? Infinity) < to
    if (this.size === 0 || !ids.some(overlaps)) return this
    const runs = subtract(this.runs, ids)
    return new PendingSet(countIds(runs), runs)
  }

  /** Adds runs whose ids it doesn't have yet. */
  concat(added: ReadonlyArray<Run>): PendingSet {
    return new PendingSet(this.size + countIds(added), join([...this.runs, ...added]))
  }

  /** Adds entries, each in place of any with the same id. */
  with(entries: ReadonlyArray<Pending>): PendingSet {
    if (entries.length === 0) return this
    return this.without(toRanges(entries.map((entry) => entry.id))).concat(entries.map(runOf))
  }
}
