import { describe, expect, it } from "vitest"
import { PacketIds } from "../../src/plugins/mqtt/embedded/PacketIds.ts"

const takeAll = (ids: PacketIds) => {
  const taken: Array<number> = []
  while (!ids.isExhausted && taken.length < 100_000) taken.push(ids.take(2))
  return taken
}

describe("the packet ids of messages that aren't queued", () => {
  it("are never reused while a QoS 2 message awaits its PUBCOMP", () => {
    const ids = new PacketIds()
    const open = takeAll(ids)
    expect(new Set(open).size).toBe(32_767)
    for (const count of [2, 20_000, 30_000, 32_767]) {
      for (const id of open.splice(0, count)) ids.complete(id)
      const more = takeAll(ids)
      expect(more.length).toBeGreaterThanOrEqual(count - 1)
      open.push(...more)
      expect(new Set(open).size).toBe(open.length)
    }
  })

  it("are all named on a new connection while incomplete, and are free once completed", () => {
    const ids = new PacketIds()
    for (let n = 0; n < 32_766; n++) ids.take(1)
    expect(ids.resume()).toEqual([])
    const open = [ids.take(2), ids.take(1), ids.take(2)]
    expect(ids.resume()).toEqual(open)
    for (const id of open) ids.complete(id)
    expect(ids.resume()).toEqual([])
  })

  it("go round freely at QoS 1, and are not freed by a queued message's PUBCOMP", () => {
    const ids = new PacketIds()
    for (let n = 0; n < 70_000; n++) ids.take(1)
    expect(ids.isHalfUsed).toBe(false)
    takeAll(ids)
    ids.complete(1)
    expect(ids.isExhausted).toBe(true)
  })
})
