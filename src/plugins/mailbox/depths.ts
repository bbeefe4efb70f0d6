import type { State } from "./rules/state.ts"

const maxShown = 20
const maxKept = 1000

/** The unacknowledged mail of the group that is furthest behind. */
const depthOf = ({ head, groups }: State) => {
  let minFinished = groups.size === 0 ? 0 : Infinity
  for (const group of groups.values()) minFinished = Math.min(minFinished, group.passed - group.pending.size)
  return head.count - minFinished
}

/** Remembers how deep mailboxes were when last touched, so that a scrape reads no store. */
export const makeDepths = () => {
  let depths = new Map<string, number>()
  const deepest = (count = maxShown) => [...depths].toSorted(([, a], [, b]) => b - a).slice(0, count)
  return {
    deepest,
    record: (name: string, state: State | undefined) => {
      const depth = state === undefined ? 0 : depthOf(state)
      if (depth === 0) depths.delete(name)
      else depths.set(name, depth)
      // This drops the shallowest, where a BoundedMap would drop the oldest.
      if (depths.size > 2 * maxKept) depths = new Map(deepest(maxKept))
    },
  }
}
