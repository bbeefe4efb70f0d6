import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import { packetLimit } from "../../src/plugins/mqtt/embedded/packetLimit.ts"

const header = (length: number) =>
  Buffer.from(length < 128 ? [0x30, length] : [0x30, (length & 0x7f) | 0x80, length >> 7])
const packet = (length: number) => Buffer.concat([header(length), Buffer.alloc(length, 0xff)])

describe("the packet size limit", () => {
  it("passes packets up to the limit and refuses a longer one at its header, however the bytes are split", () => {
    const lengths = fc.array(fc.oneof(fc.nat(297), fc.constantFrom(0, 297)), { maxLength: 5 })
    fc.assert(
      fc.property(lengths, fc.integer({ min: 1, max: 400 }), (allowed, chunkBytes) => {
        const bytes = Buffer.concat([...allowed.map(packet), header(298)])
        const within = packetLimit(300)
        const verdicts: Array<boolean> = []
        for (let at = 0; at < bytes.length; at += chunkBytes)
          verdicts.push(within(bytes.subarray(at, at + chunkBytes)))
        expect(verdicts.indexOf(false)).toBe(verdicts.length - 1)
      }),
      { seed: 1883, numRuns: 300 },
    )
  })

  it("refuses a length that never ends", () => {
    expect(packetLimit(300)(Buffer.from([0x30, 0x80, 0x80, 0x80, 0x80, 0x80]))).toBe(false)
  })
})
