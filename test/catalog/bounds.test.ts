// Every list, map and string that a tool or prompt takes is refused once it is too large.
import { readFileSync } from "node:fs"
import { gunzipSync } from "node:zlib"
import { Effect, Schema } from "effect"
import { describe, expect, it } from "vitest"
import { wholeCatalog } from "../../scripts/support/wholeCatalog.ts"
import { decoder, lenientDecoder } from "../../src/lib/schema/codecs.ts"
import { maxProblems } from "../../src/lib/schema/coerce.ts"
import { jsonExcess, measureJson } from "../../src/lib/schema/jsonLimits.ts"
import { bindingsOf } from "../../src/plugins/mqtt/emqx/bindings.ts"
import { operationsOf } from "../../src/toolkit/rest/Operation.ts"
import { toolsetsOf } from "../../src/toolkit/rest/tools.ts"
import * as Tool from "../../src/toolkit/Tool.ts"

const view = await wholeCatalog()
const call = { caller: { name: "test" } }

const tooLarge = {
  array: Array.from({ length: 10_001 }, () => 0),
  object: Object.fromEntries(Array.from({ length: 1001 }, (_, n) => [`field${n}`, 0])),
  string: "x".repeat(65_537),
}

/** For each list, map and string in a schema, its path and an input in which it alone is too large. */
function* oversized(shape, path = []) {
  if (shape.type in tooLarge && !shape.enum)
    yield { path: path.join("."), type: shape.type, value: tooLarge[shape.type] }
  for (const inner of shape.items ? oversized(shape.items, [...path, 0]) : [])
    yield { ...inner, value: [inner.value] }
  for (const [name, field] of Object.entries(shape.properties ?? {}))
    for (const inner of oversized(field, [...path, name])) yield { ...inner, value: { [name]: inner.value } }
}

const refusalOf = ({ prepare }, args) =>
  Effect.runSync(
    Effect.match(prepare(args, call), { onSuccess: () => "", onFailure: (error) => error.message }),
  )

const unbounded = (tools, isExempt) =>
  tools.flatMap((tool) =>
    [...oversized(tool.descriptor.inputSchema)]
      .filter((input) => !isExempt(input) && !/expected at most \d+ \w+/.test(refusalOf(tool, input.value)))
      .map(({ path }) => `${tool.name} ${path}`),
  )

/** The size of a request bounds these. */
const isPayload = ({ path }) => /(^|\.)payload$|^body_base64$/.test(path)

describe("bounds", () => {
  it("hold for every tool, an outside plugin's too", () => {
    const outside = Tool.unstructured({
      name: "outside",
      description: "Declares no bound.",
      scope: "any",
      access: "read",
      input: Schema.Struct({ rows: Schema.Array(Schema.Record(Schema.String, Schema.String)) }),
      handler: () => Effect.succeed([]),
    })
    const withServices = view.listedTools.map((tool) => ({
      ...tool,
      prepare: (args) => Effect.provideContext(tool.prepare(args, call), view.tools.get(tool.name).services),
    }))
    expect(withServices.length).toBeGreaterThan(50)
    expect(unbounded([...withServices, outside], isPayload)).toEqual([])
  })

  it("hold for every prompt", () => {
    const refusals = [...view.prompts.values()].flatMap(({ item }) =>
      item.descriptor.arguments.map(({ name }) => refusalOf(item, { [name]: tooLarge.string })),
    )
    expect(refusals.length).toBeGreaterThan(0)
    for (const refusal of refusals) expect(refusal).toMatch(/expected at most/)
  })

  it.runIf(process.env.EMQX_OPENAPI)("hold for the tools derived from EMQX", () => {
    const document = JSON.parse(gunzipSync(readFileSync(process.env.EMQX_OPENAPI)).toString())
    const tools = toolsetsOf(bindingsOf(operationsOf(document), {}, 1000)).flatMap((each) => each.tools)
    // Inside a body, the broker's schema has alternatives that only the broker can tell apart.
    const isLeftToRequest = ({ path, type }) =>
      path.startsWith("body") && (type === "string" || path !== "body")
    expect(tools.length).toBeGreaterThan(200)
    expect(unbounded(tools, isLeftToRequest)).toEqual([])
  })

  it("stop the gathering of errors", () => {
    expect(decoder(Schema.Array(Schema.String))(tooLarge.array).failure).toHaveLength(1)
    const rows = Array.from({ length: 5000 }, () => ({ nome: 1 }))
    const decode = lenientDecoder(Schema.Array(Schema.Struct({ name: Schema.String })))
    expect(decode(rows).failure).toHaveLength(maxProblems)
  })

  it("count the JSON in all of a call's strings together", () => {
    const decode = lenientDecoder(Schema.Array(Schema.Array(Schema.Int)))
    const rows = (length) => Array.from({ length }, () => JSON.stringify(tooLarge.array.slice(1)))
    expect(decode(rows(9)).success).toHaveLength(9)
    expect(decode(rows(11)).failure[0].message).toMatch(/more than 100000 values/)
  })
})

describe("measuring JSON", () => {
  it("counts nothing inside strings", () => {
    for (const text of ["[{,:", '"', "\\", '\\"[', "\\\\", ""])
      expect(measureJson(JSON.stringify([text, { [text]: text }]))).toBe(5)
  })

  it("names the limit that is passed", () => {
    expect(jsonExcess("[".repeat(64) + "]".repeat(64))).toBeUndefined()
    expect(jsonExcess("[".repeat(65))).toMatch(/64 levels/)
    expect(jsonExcess(`[${"0,".repeat(100_000)}0]`)).toMatch(/100000 values/)
    expect(jsonExcess(JSON.stringify({ ["x".repeat(8193)]: 0 }))).toMatch(/field name/)
  })
})
