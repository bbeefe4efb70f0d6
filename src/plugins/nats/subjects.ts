// What the messaging tools may touch, so that the `publish` scope can't be used to administer NATS or read others' replies.
import * as Schema from "effect/Schema"
import { ownStreamPrefix, ownSubjectPrefix } from "../../lib/nats/names.ts"

const reserved = [
  "$JS.",
  "$SYS.",
  "$KV.",
  "$O.",
  "$mq9.",
  "_INBOX.",
  "$JSC.",
  "$NRG.",
  "$MQTT.",
  "_R_.",
  "_GR_.",
  ownSubjectPrefix,
]

export const isReserved = (subject: string): boolean => reserved.some((prefix) => subject.startsWith(prefix))

/** Streams and key-value buckets that hold mqdesk's state. */
export const isOwnStream = (name: string): boolean =>
  name.startsWith(ownStreamPrefix) || name.startsWith(`KV_${ownStreamPrefix}`)

export const syntaxProblem = (subject: string, wildcards: boolean): string | undefined => {
  const tokens = subject.split(".")
  // The server closes a connection whose control line passes 4 KB.
  if (Buffer.byteLength(subject) > 2048) return "may have at most 2048 bytes"
  if (/[\s\p{Cc}\p{Cs}]/u.test(subject)) return "may hold no white space, line break or control character"
  if (tokens.includes("")) return "needs a token between each two dots, and at each end"
  if (!wildcards && (tokens.includes("*") || tokens.includes(">"))) return "may hold no wildcard"
  if (tokens.slice(0, -1).includes(">")) return "may have > only as its last token"
  return undefined
}

const problemWith = (subject: string, wildcards: boolean) =>
  syntaxProblem(subject, wildcards) ??
  (isReserved(subject) ? `is a system subject, as are all under ${subject.split(".")[0]}` : undefined)

export const Subject = Schema.String.check(Schema.makeFilter((subject) => problemWith(subject, false)))
export const SubjectFilter = Schema.String.check(Schema.makeFilter((subject) => problemWith(subject, true)))

/** A name goes into an API subject, where a dot or a wildcard would address something else. */
export const Name = Schema.Trim.check(
  Schema.isPattern(/^[^\s.*>/\\\p{Cc}\p{Cs}]{1,255}$/u, {
    message: "may hold no white space, dot, slash or wildcard",
  }),
)

const headerProblem = ([name, value]: [string, string]) => {
  if (!/^[!-9;-~]+$/.test(name)) return "a name is printable ASCII without white space or a colon"
  if (/[\r\n]/.test(value)) return "a value may hold no line break"
  // The others tell the server to act: a rollup purges the stream, and a trace or a schedule publishes elsewhere.
  return /^nats-(?!msg-id$|expected-|ttl$)/i.test(name)
    ? "of the Nats- headers, only Nats-Msg-Id, Nats-TTL and Nats-Expected-* are allowed"
    : undefined
}

export const Headers = Schema.Record(Schema.String, Schema.String).check(
  Schema.makeFilter((headers) => Object.entries(headers).map(headerProblem).find(Boolean)),
)

/** The filter for the subjects that match both of these, if any do. */
export const intersection = (one: string, other: string): string | undefined => {
  const [a, b] = [one.split("."), other.split(".")]
  const common = []
  for (let at = 0; at < Math.min(a.length, b.length); at++) {
    if (a[at] === ">") return [...common, ...b.slice(at)].join(".")
    if (b[at] === ">") return [...common, ...a.slice(at)].join(".")
    if (a[at] !== b[at] && a[at] !== "*" && b[at] !== "*") return undefined
    common.push(a[at] === "*" ? b[at] : a[at])
  }
  return a.length === b.length ? common.join(".") : undefined
}

/** Whether some subject matches both filters. */
export const overlaps = (one: string, other: string): boolean => intersection(one, other) !== undefined

/** Whether every subject that matches `inner` matches `outer` too. */
export const contains = (outer: string, inner: string): boolean => intersection(outer, inner) === inner
