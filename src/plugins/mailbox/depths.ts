import type { State } from "./rules/state.ts"

const maxShown = 20
const maxKept = 1000

const depthOf = ({ head, groups }: State) => {
  let leastDone = groups.size === 0 ? 0 : Infinity
  for (const group of groups.values()) leastDone = Math.min(leastDone, group.passed - group.pending.length)
  return head.count - leastDone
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
      else if (depths.set(name, depth).size > 2 * maxKept) depths = new Map(deepest(maxKept))
    },
  }
}
