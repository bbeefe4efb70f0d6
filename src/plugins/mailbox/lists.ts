// Work on long lists, in ways that hold up no other call.
import * as Effect from "effect/Effect"

const sortedPerTurn = 10_000

export const forEachInTurns = Effect.fnUntraced(function* <A>(
  items: Iterable<A>,
  perTurn: number,
  visit: (item: A) => void,
) {
  let count = 0
  for (const item of items) {
    visit(item)
    if (++count % perTurn === 0) yield* Effect.yieldNow
  }
})

/** Sorts a part at a time into `sorted`. The built-in sort only merges the two, since the first is in order. */
export const sortInTurns = Effect.fnUntraced(function* <A>(
  items: ReadonlyArray<A>,
  compare?: (a: A, b: A) => number,
  sorted: ReadonlyArray<A> = [],
) {
  for (let start = 0; start < items.length; start += sortedPerTurn) {
    if (start > 0) yield* Effect.yieldNow
    sorted = sorted.concat(items.slice(start, start + sortedPerTurn)).toSorted(compare)
  }
  return sorted
})

/** The index of the first item that is not before the place wanted. */
export const searchSorted = <A>(sorted: ReadonlyArray<A>, isBefore: (item: A) => boolean): number => {
  let low = 0
  let high = sorted.length
  while (low < high) {
    const middle = (low + high) >>> 1
    if (isBefore(sorted[middle] as A)) low = middle + 1
    else high = middle
  }
  return low
}
