// A broker's reply as a tool's answer or error, without secrets.
import { isUtf8 } from "node:buffer"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { HttpBackend, Reply } from "../../../toolkit/HttpBackend.ts"
import { redactedParts, redactJson, redactText } from "../../../toolkit/Redact.ts"
import type { Answer } from "../../../toolkit/rest/Operation.ts"
import { type ErrorCode, ToolError } from "../../../toolkit/ToolError.ts"
import { parseExact } from "./exactJson.ts"
import { isZip, unzip, zip, type ZipEntry } from "./zip.ts"

export const succeeded = ({ status }: Reply): boolean => status >= 200 && status < 300

const redactBody = (text: string, mask?: string): Pick<Answer, "type" | "text"> => {
  const json = parseExact(text)
  return Predicate.isObjectOrArray(json)
    ? { type: "json", text: JSON.stringify(redactJson(json, { mask })) }
    : { type: "text", text: redactText(text) }
}

const redactLargeText = Effect.fnUntraced(function* (text: string) {
  let shown = ""
  for (const part of redactedParts(text)) {
    shown += part
    yield* Effect.yieldNow
  }
  return shown
})

/** Each pass over megabytes takes tens of milliseconds, so other calls get a turn between them. */
const redactLargeBody = Effect.fnUntraced(function* (
  text: string,
  mask: string | undefined,
): Effect.fn.Return<Pick<Answer, "type" | "text">> {
  yield* Effect.yieldNow
  const json = parseExact(text)
  yield* Effect.yieldNow
  if (!Predicate.isObjectOrArray(json)) return { type: "text", text: yield* redactLargeText(text) }
  const redacted = redactJson(json, { mask })
  yield* Effect.yieldNow
  return { type: "json", text: JSON.stringify(redacted) }
})

const largeBodyBytes = 256 * 1024

const controlBytesBelowTab = [0, 1, 2, 3, 4, 5, 6, 7, 8]

/** Text is also recognised by its bytes, since a download labelled as binary would otherwise escape redaction. */
const isText = ({ contentType, bytes }: Reply) =>
  /^text\/|json/.test(contentType) ||
  (isUtf8(bytes) && !controlBytesBelowTab.some((byte) => bytes.includes(byte)))

/** EMQX hides secrets itself. Only on these routes does every version keep a secret when it gets its mask back. */
export const maskOf = (path: string): string | undefined =>
  /^\/(connectors|actions|sources|bridges)(\/|$)/.test(path) ? "******" : undefined

const maxUnpackedBytes = 32 * 1024 * 1024

const redactEntry = (entry: ZipEntry) => {
  // A log may quote binary payloads. Latin-1 keeps each of those bytes as it is.
  const encoding = isUtf8(entry.bytes) ? "utf8" : "latin1"
  const redacted = redactLargeText(entry.bytes.toString(encoding))
  return Effect.map(redacted, (text) => ({ ...entry, bytes: Buffer.from(text, encoding) }))
}

/** A trace archive holds the same logs that are redacted when they are read as text. */
const redactArchive = Effect.fnUntraced(function* (archive: Buffer) {
  const entries = yield* Effect.tryPromise({
    try: () => unzip(archive, maxUnpackedBytes),
    catch: (cause) =>
      new ToolError({
        code: "backend_error",
        message: `the broker's archive can't be checked for secrets: ${(cause as Error).message}`,
        suggestions: ["Read a trace in parts with get_api_v5_trace_by_name_log."],
        retryable: false,
      }),
  })
  const redacted = yield* Effect.forEach(entries, redactEntry)
  const isUnchanged = redacted.every(({ bytes }, index) => entries[index]?.bytes.equals(bytes))
  return isUnchanged ? archive : yield* Effect.promise(() => zip(redacted))
})

export const toAnswer = (reply: Reply, mask?: string): Effect.Effect<Answer, ToolError> => {
  const { status, contentType, bytes } = reply
  const asBinary = (body: Buffer): Answer => ({
    status,
    type: "binary",
    contentType,
    text: body.toString("base64"),
  })
  if (isZip(bytes)) return Effect.map(redactArchive(bytes), asBinary)
  if (!isText(reply)) return Effect.succeed(asBinary(bytes))
  return bytes.length < largeBodyBytes
    ? Effect.succeed({ status, ...redactBody(bytes.toString(), mask) })
    : Effect.map(redactLargeBody(bytes.toString(), mask), (body) => ({ status, ...body }))
}

const codes: Readonly<Record<number, ErrorCode>> = {
  401: "permission_denied",
  403: "permission_denied",
  404: "not_found",
  408: "backend_timeout",
  409: "conflict",
  429: "rate_limited",
  504: "backend_timeout",
}

const advice = (status: number) => {
  if (status < 400)
    return "Ask an operator to set mqtt_api.url to the final address; redirects are not followed."
  if (status === 401) return "Ask an operator to check mqtt_api.key and mqtt_api.secret."
  if (status === 403) return "Ask an operator to give mqdesk's key at the broker this right."
  return status === 405 || status === 501 ? "This broker lacks the route; use another tool." : undefined
}

const maxMessageLength = 2000

export const toError = ({ status, bytes }: Reply, client: HttpBackend): ToolError => {
  // A large body would take long to redact, and can't safely be cut before that.
  const text = bytes.length < largeBodyBytes ? bytes.toString() : `an error of ${bytes.length} bytes`
  const json = parseExact(text)
  const { code, message, reason_code } = Predicate.isObject(json) ? json : ({} as Record<string, unknown>)
  // EMQX puts JSON, or Erlang terms, inside `message`.
  const detail = redactText(
    redactBody(client.withoutCredentials(typeof message === "string" ? message : text)).text,
  )
  const reason = typeof reason_code === "number" ? ` with reason code ${reason_code}` : ""
  const apiCode =
    typeof code === "string" && /^\w{1,64}$/.test(client.withoutCredentials(code)) ? code : undefined
  const next = advice(status)
  return new ToolError({
    code:
      apiCode === "ALREADY_EXISTS"
        ? "conflict"
        : (codes[status] ?? (status >= 400 && status < 500 ? "invalid_arguments" : "backend_error")),
    message: `the broker answered ${status}${reason}${detail && `: ${detail.slice(0, maxMessageLength).toWellFormed()}`}`,
    status,
    ...(apiCode !== undefined && { apiCode }),
    ...(next !== undefined && { suggestions: [next], retryable: false }),
  })
}
