import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

/** A table of settings that may be left out, since each of its keys may. */
export const section = <Fields extends Schema.Struct.Fields>(fields: Fields) => {
  const table = Schema.Struct(fields)
  return table.pipe(Schema.withDecodingDefaultKey(Effect.succeed({} as typeof table.Encoded)))
}

export const Secret = Schema.RedactedFromValue(Schema.NonEmptyString)
