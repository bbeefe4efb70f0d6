import * as Schema from "effect/Schema"

export class StoreError extends Schema.TaggedError<StoreError>()("StoreError", {
  message: Schema.String,
  cause: Schema.optionalKey(Schema.Defect()),
}) {
  static readonly from = (cause: unknown): StoreError =>
    new StoreError({ message: cause instanceof Error ? cause.message : String(cause), cause })
}
