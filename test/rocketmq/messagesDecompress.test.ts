import { deflateSync, zstdCompressSync } from "node:zlib"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import { decompress } from "../../src/plugins/rocketmq/messages/decompress.ts"

const long = `${"the quick brown fox jumps; ".repeat(40)}${"a".repeat(700)} the end`
// As RocketMQ's own Lz4Compressor writes them.
const shortLz4 = Buffer.from("BCJNGGBwcwUAAIBzaG9ydAAAAAA=", "base64")
const longLz4 = Buffer.from(
  "BCJNGGBwczQAAAD/DHRoZSBxdWljayBicm93biBmb3gganVtcHM7IBsA/////w4fYQEA//+qgCB0aGUgZW5kAAAAAA==",
  "base64",
)

describe("compressed bodies", () => {
  it.each([
    ["lz4", shortLz4, "short"],
    ["lz4", longLz4, long],
    ["zlib", deflateSync(long), long],
    ["zstd", zstdCompressSync(long), long],
  ])("unpacks %s", (compression, body, text) => {
    expect(decompress({ compression, body }).toString()).toBe(text)
    expect(decompress({ compression: compression === "lz4" ? "zlib" : "lz4", body })).toBeUndefined()
  })

  it("leaves a body packed that would be over 8 MiB", () => {
    const huge = Buffer.alloc(8 * 1024 * 1024 + 1)
    expect(decompress({ compression: "zlib", body: deflateSync(huge) })).toBeUndefined()
    expect(decompress({ compression: "zstd", body: zstdCompressSync(huge) })).toBeUndefined()
  })

  it("refuses a cut LZ4 frame, and stays in bounds on a damaged one", () => {
    fc.assert(
      fc.property(fc.nat(longLz4.length - 1), fc.nat(255), (at, byte) => {
        expect(decompress({ compression: "lz4", body: longLz4.subarray(0, at) })).toBeUndefined()
        const damaged = Buffer.from(longLz4).fill(byte, at, at + 1)
        expect(decompress({ compression: "lz4", body: damaged })?.length ?? 0).toBeLessThanOrEqual(
          255 * damaged.length,
        )
      }),
      { seed: 4, numRuns: 500 },
    )
  })
})
