// A toolset that lets tests watch the pipeline from the inside.
import { Effect, Layer, Schema } from "effect"
import { Catalog, Field, Prompt, Resource, text, Tool, ToolError, Toolset } from "../../src/index.ts"

const Done = Schema.Struct({ done: Schema.Boolean })
const none = Schema.Struct({})

export const makeProbe = () => {
  const events = []
  const note = (event) => Effect.sync(() => void events.push(event))
  const tool = (name, options) =>
    Tool.make({
      name,
      description: name,
      scope: "monitoring",
      access: "read",
      input: none,
      output: Done,
      ...options,
    })

  const hold = ({ label }, call) =>
    Effect.gen(function* () {
      // The release takes a moment, which shows whether it is awaited.
      yield* Effect.acquireRelease(note(`open ${label}`), () =>
        Effect.delay(note(`close ${label}`), "5 millis"),
      )
      call.ifUndelivered(note(`undo ${label}`))
      yield* call.progress({ progress: 1 })
      return yield* Effect.never
    })
  const labelled = Schema.Struct({ label: Schema.String })

  const tools = [
    tool("echo", {
      input: Schema.Struct({
        count: Field.withDefault(Field.intBetween(1, 100), 10, "A number."),
        note: Field.optional(Schema.String, "A string."),
        flag: Schema.optional(Schema.Boolean),
        ratio: Schema.optional(Schema.Number),
        tags: Schema.optionalKey(Schema.Array(Schema.String)),
        body: Schema.optionalKey(
          Schema.Struct({ topic: Schema.String, qos: Schema.optionalKey(Schema.Literals([0, 1])) }),
        ),
      }),
      output: Schema.Struct({ input: Schema.String }),
      handler: (input) => Effect.succeed({ input: JSON.stringify(input) }),
    }),
    tool("write", {
      scope: "publish",
      access: "write",
      handler: (_, call) => {
        call.ifUndelivered(note("undo write"))
        return Effect.as(note("write"), { done: true })
      },
    }),
    tool("hold", { scope: "publish", access: "write", input: labelled, handler: hold }),
    tool("hold_briefly", { input: labelled, timeout: "30 millis", handler: hold }),
    tool("until_stopping", {
      handler: (_, call) => note("waiting").pipe(Effect.andThen(call.stopping), Effect.as({ done: true })),
    }),
    tool("crash", { handler: () => Effect.die(new Error("password=hunter2")) }),
    tool("bad_result", { handler: () => Effect.succeed({ done: "yes" }) }),
    Tool.unstructured({
      name: "large",
      description: "large",
      scope: "monitoring",
      access: "read",
      input: Schema.Struct({ characters: Schema.Int }),
      handler: ({ characters }) =>
        Effect.succeed([
          text("é".repeat(characters)),
          { type: "resource_link", uri: "probe://items/0", name: "item" },
        ]),
    }),
  ]

  const item = { description: "An item.", mimeType: "text/plain", scope: "monitoring" }
  const resources = [
    ...Array.from({ length: 60 }, (_, n) =>
      Resource.make({
        ...item,
        name: `item ${n}`,
        uri: `probe://items/${n}`,
        read: () => Effect.succeed({ text: String(n) }),
      }),
    ),
    Resource.template({
      ...item,
      name: "lookup",
      uriTemplate: "probe://groups/{group}/lag{?topic}",
      read: (variables) =>
        variables.group === "down"
          ? Effect.fail(new ToolError({ code: "backend_error", message: "down" }))
          : Effect.succeed({ text: JSON.stringify(variables) }),
      complete: () => Effect.succeed(["rebill", "billing", "audit"]),
    }),
  ]

  const prompts = [
    Prompt.make({
      name: "greet",
      description: "Greets.",
      scope: "monitoring",
      input: Schema.Struct({ name: Field.required(Schema.NonEmptyString, "Whom to greet.") }),
      render: ({ name }) => Effect.succeed([{ role: "user", content: text(`Hello ${name}`) }]),
    }),
  ]

  const probe = Toolset.make({
    name: "probe",
    description: "Probes.",
    maxResultBytes: 10_000,
    tools,
    resources,
    prompts,
    onSessionEnd: () => note("session end"),
  })
  const extra = Toolset.make({
    name: "extra",
    description: "Not core.",
    core: false,
    tools: [tool("extra_tool", { handler: () => Effect.succeed({ done: true }) })],
  })
  return { events, layer: Layer.merge(Catalog.add(probe), Catalog.add(extra)) }
}
