// The tools, resources and prompts that the conformance scenarios call, written with the public API.
import { Effect, Schema } from "effect"
import { Catalog, Field, Prompt, Resource, text, Tool, ToolError, Toolset } from "../../src/index.ts"

const bytes = Buffer.from([0x89, 0x50, 0x4e, 0x47]).toString("base64")
const image = { type: "image", data: bytes, mimeType: "image/png" }
const embedded = (uri) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: "Embedded text." },
})
const common = (name) => ({ name, description: `The fixture ${name}.`, scope: "monitoring" })

const tool = (name, handler, options = {}) =>
  Tool.unstructured({ ...common(name), ...options, access: "read", input: Schema.Struct({}), handler })
const answering = (name, ...content) => tool(name, () => Effect.succeed(content))

const prompt = (name, fields, content) =>
  Prompt.make({
    ...common(name),
    input: Schema.Struct(
      Object.fromEntries(fields.map((field) => [field, Field.required(Schema.String, field)])),
    ),
    render: (input) => Effect.succeed(content(input).map((block) => ({ role: "user", content: block }))),
    complete: () => Effect.succeed(["paris", "park", "party"]),
  })

export const fixture = Catalog.add(
  Toolset.make({
    name: "fixture",
    description: "Conformance fixtures.",
    tools: [
      answering("test_simple_text", text("Plain text.")),
      answering("test_image_content", image),
      answering("test_audio_content", { type: "audio", data: bytes, mimeType: "audio/wav" }),
      answering("test_embedded_resource", embedded("test://embedded-resource")),
      answering(
        "test_multiple_content_types",
        text("Three kinds."),
        image,
        embedded("test://mixed-content-resource"),
      ),
      answering("test_logging_tool", text("Nothing is logged.")),
      answering("test_streaming_elicitation", text("Nothing is asked.")),
      tool("test_missing_capability", () => Effect.succeed([text("Capable.")]), {
        clientCapabilities: ["sampling"],
      }),
      tool("test_error_handling", () =>
        Effect.fail(new ToolError({ code: "backend_error", message: "It failed." })),
      ),
      tool("test_tool_with_progress", (_, call) =>
        Effect.forEach([0, 50, 100], (progress) =>
          Effect.andThen(call.progress({ progress, total: 100 }), Effect.sleep("20 millis")),
        ).pipe(Effect.as([text("Done.")])),
      ),
    ],
    resources: [
      Resource.make({
        ...common("text"),
        uri: "test://static-text",
        mimeType: "text/plain",
        read: () => Effect.succeed({ text: "Static text." }),
      }),
      Resource.make({
        ...common("binary"),
        uri: "test://static-binary",
        mimeType: "image/png",
        read: () => Effect.succeed({ blob: bytes }),
      }),
      Resource.template({
        ...common("template"),
        uriTemplate: "test://template/{id}/data",
        mimeType: "application/json",
        read: ({ id }) => Effect.succeed({ text: JSON.stringify({ id }) }),
      }),
    ],
    prompts: [
      prompt("test_simple_prompt", [], () => [text("A prompt.")]),
      prompt("test_prompt_with_arguments", ["arg1", "arg2"], ({ arg1, arg2 }) => [
        text(`Given ${arg1} and ${arg2}.`),
      ]),
      prompt("test_prompt_with_embedded_resource", ["resourceUri"], ({ resourceUri }) => [
        embedded(resourceUri),
        text("Read it."),
      ]),
      prompt("test_prompt_with_image", [], () => [image, text("Look at it.")]),
    ],
  }),
)
