// A tool's `body` as JSON, text or a multipart form. The broker validates its content.
import { randomUUID } from "node:crypto"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { defaultBounds, maxLongTextLength } from "../../../lib/schema/bounds.ts"
import { lenientDecoder } from "../../../lib/schema/codecs.ts"
import { coercer, type Problem } from "../../../lib/schema/coerce.ts"
import * as Field from "../../../lib/schema/Field.ts"
import { jsonExcess } from "../../../lib/schema/jsonLimits.ts"
import * as JsonShape from "../../../lib/schema/JsonShape.ts"
import type { Body } from "../../../toolkit/HttpBackend.ts"
import { isEncodedBase64 } from "../../../toolkit/Payload.ts"
import { carriesMarker, markerProblem } from "../../../toolkit/Redact.ts"
import type { Operation } from "../../../toolkit/rest/Operation.ts"
import { parseExact } from "./exactJson.ts"

export interface BodyEncoder {
  /** What the tool lists. */
  readonly shape: JsonShape.JsonShape
  readonly encode: (given: unknown, problems: Array<Problem>) => Body | undefined
}

const refuse = (problems: Array<Problem>, message: string) => void problems.push({ path: ["body"], message })

export const asJson = (value: unknown): Body => ({
  contentType: "application/json",
  bytes: Buffer.from(JSON.stringify(value)),
})

/** For a body that we have a schema for. */
export const checkedBody = <A>(
  schema: Schema.Codec<A, unknown>,
  write: (value: A) => Body = asJson,
): BodyEncoder => {
  const shape = JsonShape.fromSchema(schema, "error")
  const decode = lenientDecoder(schema, shape)
  return {
    shape,
    encode: (given, problems) => {
      const decoded = decode(given)
      if (Result.isSuccess(decoded)) return write(decoded.success)
      problems.push(...decoded.failure.map(({ path, message }) => ({ path: ["body", ...path], message })))
      return undefined
    },
  }
}

/** The document doesn't say which strings hold a certificate, a schema or a payload. */
const bodyBounds = { ...defaultBounds, maxLength: maxLongTextLength }

const jsonBody = (shape: JsonShape.JsonShape): BodyEncoder => {
  // A field that the document doesn't know goes to the broker too.
  const allowUnknownFields = (key: string, value: unknown) =>
    key === "additionalProperties" && !value ? undefined : value
  const coerce = coercer(JSON.parse(JSON.stringify(shape, allowUnknownFields)), bodyBounds)
  return {
    shape,
    encode: (given, problems) => {
      const text = typeof given === "string" || Buffer.isBuffer(given) ? given.toString() : undefined
      const excess = text && jsonExcess(text)
      if (excess) return refuse(problems, `the JSON text ${excess}`)
      const value = text === undefined ? given : parseExact(text)
      if (value === undefined) return refuse(problems, "expected JSON")
      const tidied = coerce(value, ["body"], problems)
      return problems.length === 0 ? asJson(tidied) : undefined
    },
  }
}

const rawBody = (contentType: string): BodyEncoder => ({
  shape: { type: "string" },
  encode: (given, problems) =>
    typeof given === "string" || Buffer.isBuffer(given)
      ? { contentType, bytes: Buffer.from(given) }
      : refuse(problems, "expected text"),
})

const bytesOf = ({ text, base64 = "" }: { readonly text?: string; readonly base64?: string }) =>
  text === undefined ? Buffer.from(base64, "base64") : Buffer.from(text)

const Upload = Schema.Struct({
  name: Field.required(Schema.NonEmptyString, "The file's name. The broker reads its extension."),
  text: Field.optional(Field.longText, "The file's content."),
  base64: Field.optional(Field.longText, "The file's bytes, in place of text."),
}).check(
  Schema.makeFilter((file) => {
    if ((file.text === undefined) === (file.base64 === undefined)) return "give either text or base64"
    if (file.base64 !== undefined && !isEncodedBase64(file.base64)) return "expected padded base64"
    return carriesMarker(bytesOf(file)) ? markerProblem : undefined
  }),
)

const quoted = (name: string) => `"${name.replaceAll(/["\\\r\n]/g, encodeURIComponent)}"`

const asForm = (fields: Readonly<Record<string, string | typeof Upload.Type | undefined>>): Body => {
  const boundary = randomUUID()
  const parts = Object.entries(fields).flatMap(([name, value = ""]) => {
    const start = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}`
    return typeof value === "string"
      ? [`${start}\r\n\r\n${value}\r\n`]
      : [
          `${start}; filename=${quoted(value.name)}\r\nContent-Type: application/octet-stream\r\n\r\n`,
          bytesOf(value),
          "\r\n",
        ]
  })
  return {
    contentType: `multipart/form-data; boundary=${boundary}`,
    bytes: Buffer.concat([...parts, `--${boundary}--\r\n`].map((part) => Buffer.from(part))),
  }
}

const formBody = ({ properties = {} }: JsonShape.JsonShape): BodyEncoder => {
  const fields = Record.map(properties, (field) =>
    field.format === "binary"
      ? Field.required(Upload, "The file to upload.")
      : Schema.optionalKey(Schema.String),
  )
  const form = checkedBody(Schema.Struct(fields), asForm)
  return {
    shape: form.shape,
    encode: (given, problems) => {
      if (typeof given !== "string" && !Buffer.isBuffer(given)) return form.encode(given, problems)
      // `body_base64` holds a finished form, whose first line names its boundary.
      const boundary = /^--([\w'()+,./:=?-]{1,70})\r\n/.exec(given.slice(0, 80).toString())?.[1]
      return boundary === undefined
        ? form.encode(given.toString(), problems)
        : rawBody(`multipart/form-data; boundary="${boundary}"`).encode(given, problems)
    },
  }
}

export const bodyEncoder = ({ contentType, shape }: NonNullable<Operation["body"]>): BodyEncoder =>
  contentType === "application/json"
    ? jsonBody(shape)
    : contentType === "multipart/form-data"
      ? formBody(shape)
      : rawBody(contentType)
