import fc from "fast-check"
import { expect, it } from "vitest"
import {
  before,
  countIds,
  idsIn,
  intersect,
  rangeWith,
  subtract,
  toRanges,
} from "../../src/plugins/mailbox/rules/ranges.ts"

const id = fc.integer({ min: 0, max: 30 })
const idSet = fc.uniqueArray(id, { maxLength: 25 }).map((ids) => ids.toSorted((a, b) => a - b))

it("ranges do what sets of ids do", () => {
  const property = fc.property(idSet, idSet, id, (some, others, one) => {
    const [a, b] = [toRanges(some.toReversed()), toRanges(others)]
    expect([[...idsIn(a)], countIds(a)]).toEqual([some, some.length])
    expect(subtract(a, b)).toEqual(toRanges(some.filter((each) => !others.includes(each))))
    expect(intersect(a, b)).toEqual(toRanges(some.filter((each) => others.includes(each))))
    expect(before(a, one)).toEqual(toRanges(some.filter((each) => each < one)))
    expect(rangeWith(a, one) !== undefined).toBe(some.includes(one))
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
})
