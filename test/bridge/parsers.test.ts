import * as fc from "fast-check"
import { expect, it } from "vitest"
import { classify, errorLine } from "../../src/mcp/bridge/frame.ts"
import { lineSplitter } from "../../src/mcp/lines.ts"
import { decodeHeaderValue, encodeHeaderValue } from "../../src/mcp/routingHeaders.ts"

const assertProperty = (...property) => fc.assert(fc.property(...property), { seed: 1, numRuns: 500 })
const anyText = fc.string({ unit: "binary" })

it("splits the same lines wherever the chunks end, and refuses only those past the limit", () => {
  const line = anyText.map((text) => text.replaceAll("\n", "").trim())
  assertProperty(
    fc.array(line),
    fc.constantFrom("\n", "\r\n", "\n\n"),
    fc.array(fc.nat(200)),
    (lines, ending, cuts) => {
      const bytes = Buffer.from(lines.join(ending))
      const edges = [0, ...cuts.toSorted((a, b) => a - b)]
      const split = lineSplitter(24)
      const got = [...edges.map((from, index) => bytes.subarray(from, edges[index + 1])), undefined].flatMap(
        split,
      )
      const size = (text, index) =>
        Buffer.byteLength(text) + Number(ending === "\r\n" && index < lines.length - 1)
      const refused = expect.objectContaining({ problem: expect.stringContaining("limit is 24") })
      expect(got).toEqual(
        lines.map((text, index) => (size(text, index) > 24 ? refused : text)).filter(Boolean),
      )
    },
  )
})

it("refuses a line that is not UTF-8", () => {
  expect(lineSplitter(9)(Buffer.from([0xff, 10, 65, 10]))).toMatchObject([
    { problem: "The line is not UTF-8 text" },
    "A",
  ])
})

it("classifies a frame by its shape, and keeps its id and text", () => {
  const id = fc.oneof(
    anyText.map((text) => JSON.stringify(text)),
    fc.bigInt().map(String),
  )
  assertProperty(id, fc.json(), (written, extra) => {
    for (const [_tag, fields] of [
      ["Request", `"id":${written},"method":"m"`],
      ["Notification", '"method":"m"'],
      ["Response", `"id":${written},"result":${extra}`],
      ["Response", `"id":${written},"error":{}`],
    ]) {
      const text = `{"jsonrpc":"2.0",${fields},"extra":${extra}}`
      expect(classify(text)).toMatchObject([{ _tag, text, ...(_tag !== "Notification" && { id: written }) }])
    }
  })
})

it("makes one line of valid JSON of any input", () => {
  const cutOff = fc.stringMatching(/^\{"id":[-0-2"\\e]{1,4},$/)
  assertProperty(fc.oneof(anyText, fc.json(), cutOff), (line) => {
    const frames = classify(line)
    expect(frames).not.toEqual([])
    for (const frame of frames) {
      const text = frame._tag === "Invalid" ? errorLine(frame.id, frame.code, frame.reason) : frame.text
      expect(JSON.parse(text).jsonrpc).toBe("2.0")
      expect(text).not.toMatch(/[\r\n]/)
    }
  })
})

it("carries any text in a header", () => {
  assertProperty(anyText, (text) => {
    expect(encodeHeaderValue(text)).toMatch(/^[ -~]*$/)
    expect(decodeHeaderValue(encodeHeaderValue(text))).toBe(text)
  })
})
