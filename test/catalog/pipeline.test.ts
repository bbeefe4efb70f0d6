import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { errorOf, startApp } from "../support/app.ts"
import { makeProbe } from "../support/probe.ts"

let app
beforeAll(async () => (app = await startApp({ layer: makeProbe().layer })))
afterAll(() => app.stop())

describe("untidy arguments", () => {
  it.each([
    [undefined, { count: 10 }],
    [null, { count: 10 }],
    ['{"count":3}', { count: 3 }],
    [
      { count: "50", flag: "true", ratio: "0.5" },
      { count: 50, flag: true, ratio: 0.5 },
    ],
    [{ count: null, note: null, flag: null, body: null }, { count: 10 }],
    [
      { tags: '["a","1"]', body: '{"topic":"7","qos":"1"}' },
      { count: 10, tags: ["a", "1"], body: { topic: "7", qos: 1 } },
    ],
    [{ tags: "one" }, { count: 10, tags: ["one"] }],
    [{ note: '{"a":50}' }, { count: 10, note: '{"a":50}' }],
    [{ note: "null" }, { count: 10, note: "null" }],
  ])("%j reads as %j", async (args, input) => {
    expect(JSON.parse((await app.callTool("echo", args)).structuredContent.input)).toEqual(input)
  })

  it("gets one error that names every bad field, with the nearest known name", async () => {
    const result = await app.callTool(
      "echo",
      { count: "", note: 5, flga: true, body: { topci: "t", qos: 2 } },
      { id: 9 },
    )
    expect(result.structuredContent).toBeUndefined()
    expect(errorOf(result)).toEqual({
      schema_version: "mqdesk.v1",
      request_id: "9",
      tool: "echo",
      code: "invalid_arguments",
      retryable: false,
      message:
        'invalid arguments: flga: unknown field; did you mean "flag"?; body.topci: unknown field; did you mean "topic"?; ' +
        "count: expected number; note: expected string; body.topic: required; body.qos: expected 0 | 1",
      suggestions: ["Correct the arguments using the Tool input schema and retry."],
    })
  })

  it.each([[{ verbose: true }], [[1]], ["text"], [5]])(
    "refuses %j for a tool that takes none",
    async (args) => {
      expect(errorOf(await app.callTool("broker_status", args)).code).toBe("invalid_arguments")
    },
  )

  it.each([1000, 49_000])("keeps the error short with %i wrong fields", async (length) => {
    const args = Object.fromEntries(Array.from({ length }, (_, n) => [`${"x".repeat(100)}${n}`, n]))
    expect(errorOf(await app.callTool("echo", args)).message.length).toBeLessThan(10_000)
  })
})

describe("results", () => {
  it.each(["crash", "bad_result"])("hides the cause of %s", async (name) => {
    expect(errorOf(await app.callTool(name))).toMatchObject({
      code: "internal_error",
      message: "the call failed unexpectedly",
    })
  })

  it("caps their size in bytes", async () => {
    expect((await app.callTool("large", { characters: 4000 })).isError).toBeUndefined()
    expect(errorOf(await app.callTool("large", { characters: 6000 })).code).toBe("output_too_large")
  })
})

describe("toolsets", () => {
  it("gives the core by default, and what ?toolsets= names otherwise", async () => {
    expect(await app.toolNames()).not.toContain("extra_tool")
    expect(await app.toolNames({ query: "?toolsets=extra,%20nope" })).toEqual(["list_toolsets", "extra_tool"])
    expect(await app.toolNames({ query: "?toolsets=nope" })).toEqual(["list_toolsets"])
    expect(await app.toolNames({ query: "?toolsets=all" })).toEqual(
      expect.arrayContaining([...(await app.toolNames()), "extra_tool"]),
    )
  })

  it("counts each group's tools", async () => {
    const { toolsets } = (await app.callTool("list_toolsets")).structuredContent
    expect(toolsets).toContainEqual({
      name: "extra",
      description: "Not core.",
      core: false,
      selected: false,
      tool_count: 1,
    })
  })

  it("says how to reach an unselected or mistyped tool", async () => {
    const refusal = async (name) => (await app.rpc("tools/call", { name })).error
    expect(await refusal("extra_tool")).toEqual({
      code: -32602,
      message: expect.stringContaining('toolset "extra"'),
    })
    expect((await refusal("broker_stats")).message).toContain('Did you mean "broker_status"?')
  })
})
