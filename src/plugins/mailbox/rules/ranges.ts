// Sets of message ids, as sorted ranges that don't overlap. Their cost follows the ranges, not the ids in them.
import { searchSorted } from "../lists.ts"

/** The ids from `from` up to, but not including, `to`. */
export interface Range {
  readonly from: number
  readonly to: number
}
export type Ranges = ReadonlyArray<Range>

export const byStart = (a: Range, b: Range): number => a.from - b.from

export const countIds = (ranges: Ranges): number => ranges.reduce((sum, { from, to }) => sum + to - from, 0)

/** Sorts any ranges, and joins those that touch. */
export const union = (ranges: Ranges): Ranges => {
  const joined: Array<{ from: number; to: number }> = []
  for (const { from, to } of ranges.toSorted(byStart)) {
    const last = joined.at(-1)
    if (last !== undefined && from <= last.to) last.to = Math.max(last.to, to)
    else if (from < to) joined.push({ from, to })
  }
  return joined
}

export const toRanges = (ids: Iterable<number>): Ranges =>
  union(Array.from(ids, (id) => ({ from: id, to: id + 1 })))

export function* idsIn(ranges: Ranges): Generator<number, void> {
  for (const { from, to } of ranges) for (let id = from; id < to; id++) yield id
}

const indexFrom = (ranges: Ranges, id: number) => searchSorted(ranges, (range) => range.to <= id)

/** The first range that holds this id or a later one. */
export const rangeFrom = <R extends Range>(ranges: ReadonlyArray<R>, id: number): R | undefined =>
  ranges[indexFrom(ranges, id)]

export const rangeWith = <R extends Range>(ranges: ReadonlyArray<R>, id: number): R | undefined => {
  const range = rangeFrom(ranges, id)
  return range !== undefined && range.from <= id ? range : undefined
}

/** The parts of the ranges that are outside the holes. Each part keeps its range's other fields. */
export const subtract = <R extends Range>(ranges: ReadonlyArray<R>, holes: Ranges): ReadonlyArray<R> => {
  if (holes.length === 0) return ranges
  const kept: Array<R> = []
  for (const range of ranges) {
    let { from } = range
    for (let index = indexFrom(holes, from); index < holes.length; index++) {
      const hole = holes[index] as Range
      if (hole.from >= range.to) break
      if (hole.from > from) kept.push({ ...range, from, to: hole.from })
      from = hole.to
    }
    if (from < range.to) kept.push(from === range.from ? range : { ...range, from })
  }
  return kept
}

/** The parts of the ranges that are inside the others. */
export const intersect = <R extends Range>(ranges: ReadonlyArray<R>, others: Ranges): ReadonlyArray<R> =>
  subtract(ranges, subtract([{ from: 0, to: Infinity }], others))

/** The parts of the ranges that are before this id. */
export const before = <R extends Range>(ranges: ReadonlyArray<R>, id: number): ReadonlyArray<R> => {
  const index = indexFrom(ranges, id)
  const cut = ranges[index]
  const whole = ranges.slice(0, index)
  return cut !== undefined && cut.from < id ? [...whole, { ...cut, to: id }] : whole
}
