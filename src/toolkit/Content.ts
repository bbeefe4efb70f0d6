import * as Schema from "effect/Schema"

const mimeType = Schema.optionalKey(Schema.String)

export const ResourceContents = Schema.Union([
  Schema.Struct({ uri: Schema.String, mimeType, text: Schema.String }),
  Schema.Struct({ uri: Schema.String, mimeType, blob: Schema.String }),
])
export type ResourceContents = typeof ResourceContents.Type

/** One block of a tool result or prompt message. Binary data is base64. */
export const Content = Schema.Union([
  Schema.Struct({ type: Schema.Literal("text"), text: Schema.String }),
  Schema.Struct({ type: Schema.Literals(["image", "audio"]), data: Schema.String, mimeType: Schema.String }),
  Schema.Struct({ type: Schema.Literal("resource"), resource: ResourceContents }),
  Schema.Struct({ type: Schema.Literal("resource_link"), uri: Schema.String, name: Schema.String, mimeType }),
])
export type Content = typeof Content.Type

export const text = (value: string): Content => ({ type: "text", text: value })
