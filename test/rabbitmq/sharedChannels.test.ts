import fc from "fast-check"
import { expect, it } from "vitest"
import { findAlwaysHeld, findPile } from "../../src/plugins/rabbitmq/activity/sharedChannels.ts"

const seeded = { seed: 7, numRuns: 300 }
const channelWith = (prefetch, unacknowledged = prefetch) => [
  { channel: "shared", prefetch, unacknowledged, mostHeld: [Infinity] },
]
const depths = fc.array(fc.nat(40), { maxLength: 61 })

it("claims only what every sample in its stretch shows", () =>
  fc.assert(
    fc.property(depths, fc.integer({ min: 1, max: 10 }), (depth, prefetch) => {
      const held = findAlwaysHeld(channelWith(prefetch), depth)
      fc.pre(held !== undefined)
      expect(Math.min(...depth.slice(-(held.seconds / 5 + 1)))).toBe(held.count)
      expect(held.count).toBeGreaterThanOrEqual(prefetch)
    }),
    seeded,
  ))

it("finds a full prefetch under light traffic, whatever came before", () =>
  fc.assert(
    fc.property(depths, fc.integer({ min: 2, max: 50 }), (before, prefetch) => {
      const since = [0, 0, 1, 0, 2].map((inFlight) => prefetch + inFlight)
      expect(findAlwaysHeld(channelWith(prefetch), [...before, 0, ...since])).toMatchObject({
        count: prefetch,
        seconds: 20,
        is_pinned: true,
      })
    }),
    seeded,
  ))

it.each([
  ["a depth that varies", 5, [5, 7, 6, 9, 8]],
  ["a depth that is no whole prefetch", 5, [7, 7, 7, 7, 7]],
  ["one message at a time", 1, [1, 1, 1, 1, 1]],
])("does not call %s pinned", (_, prefetch, depth) =>
  expect(findAlwaysHeld(channelWith(prefetch), depth)).toMatchObject({ is_pinned: false }),
)

it("suspects no channel that holds less than a prefetch", () =>
  expect(findAlwaysHeld(channelWith(5, 4), [5, 5, 5, 5, 5])).toBeUndefined())

it("suspects no channel that had room a moment ago, as when callers' requests go from one to another", () => {
  const [channel] = channelWith(2)
  expect(findAlwaysHeld([{ ...channel, mostHeld: [2, 2, 1, 2, 2] }], [2, 2, 2, 2, 2])).toBeUndefined()
})

it("finds the channel that holds most of a queue, whatever it holds of others", () => {
  expect(findPile(channelWith(250, 140), 150, 100)).toEqual({ channel: "shared", count: 90 })
  expect(findPile(channelWith(250, 140), 200, 100)).toBeUndefined()
})
