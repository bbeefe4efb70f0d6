import { describe, expect, it } from "vitest"
import { Batch, replyBytes } from "../../src/toolkit/Batch.ts"
import { cutToFit, payloadBytes, readsAsText, showPayload } from "../../src/toolkit/Payload.ts"

const payloads = {
  letters: Buffer.from("abc".repeat(9000)),
  escapes: Buffer.from('"\\\n\t'.repeat(5000)),
  wide: Buffer.from("é€😀a".repeat(3000)),
  zeros: Buffer.alloc(20_000),
  binary: Buffer.from(Array.from({ length: 20_001 }, (_, index) => (index * 131) % 256)),
}

describe("payloads", () => {
  it("shows control bytes as base64, but tabs and line ends as text", () => {
    expect(readsAsText(Buffer.from("a\tb\r\n"))).toBe(true)
    expect(showPayload(Buffer.from("a\0"))).toMatchObject({ payload: "YQA=", payload_encoding: "base64" })
  })

  it.each(Object.entries(payloads))("reads %s whole, in parts that each fill the budget", (_, payload) => {
    for (const budget of [600, 1201, 7777]) {
      const parts = []
      for (let offset = 0; offset !== undefined;) {
        const row = cutToFit(showPayload(payload, budget, offset), budget, offset)
        expect(replyBytes(row)).toBeLessThanOrEqual(budget)
        if (row.truncated) expect(replyBytes(row)).toBeGreaterThan(budget - 30)
        parts.push(payloadBytes(row))
        offset = row.next_payload_offset
      }
      expect(Buffer.concat(parts).equals(payload)).toBe(true)
    }
  })

  it("shows a part that starts inside a character as base64", () => {
    expect(payloadBytes(showPayload(Buffer.from("é!"), 10, 1))).toEqual(Buffer.from([0xa9, 0x21]))
  })

  it("cuts a batch's lone row, and leaves out a later one that doesn't fit", () => {
    const [lone, second] = [new Batch(10, 1000, cutToFit), new Batch(10, 1000, cutToFit)]
    lone.add(showPayload(payloads.letters))
    expect(lone).toMatchObject({ full: "max_bytes", rows: [{ truncated: true, payload_bytes: 27_000 }] })
    expect(replyBytes(lone.rows[0])).toBeLessThanOrEqual(1000)
    second.add(showPayload(Buffer.from("a")))
    expect(second.add(showPayload(payloads.letters))).toBe(false)
  })
})
