// RabbitMQ's management API, with its failures as typed errors.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { decoder } from "../../../lib/schema/codecs.ts"
import { badSetting } from "../../../lib/tls.ts"
import * as HttpBackend from "../../../toolkit/HttpBackend.ts"
import { type ErrorCode, ToolError } from "../../../toolkit/ToolError.ts"
import { type ClusterSettings, loginIn } from "../settings.ts"

/** One kind of request, and how to read its reply. */
export interface Endpoint<A> {
  /** Under `/api`, such as `/queues/{vhost}/{queue}`. */
  readonly route: string
  readonly decode: (text: string) => Result.Result<A, unknown>
  /** A failing status whose reply is read all the same. */
  readonly alsoStatus: number | undefined
}

export const endpoint = <A>(
  route: string,
  reply: Schema.Codec<A, unknown>,
  alsoStatus?: number,
): Endpoint<A> => ({
  route,
  decode: decoder(Schema.fromJsonString(reply)),
  alsoStatus,
})

export interface Request {
  /** The route's variables. Each must be `isAddressable`. */
  readonly path?: Readonly<Record<string, string>>
  readonly query?: Readonly<Record<string, string | number | boolean>>
  /** Makes it a POST. */
  readonly body?: object
}

const maxReplyBytes = 16 * 1024 * 1024
const maxReasonLength = 300

const targetOf = (route: string, { path = {}, query = {} }: Request) => {
  const search = Object.entries(query).map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
  const filled = route.replaceAll(/\{(\w+)\}/g, (_, name: string) => encodeURIComponent(path[name] ?? ""))
  return `/api${filled}${search.length > 0 ? "?" : ""}${search.join("&")}`
}

const decodeReason = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ reason: Schema.String })),
)

const codesByStatus: Readonly<Record<number, ErrorCode>> = {
  400: "invalid_arguments",
  401: "permission_denied",
  403: "permission_denied",
  404: "not_found",
}

export const makeApi = Effect.fnUntraced(function* (
  table: string,
  settings: ClusterSettings,
  timeoutMs: number,
) {
  const inUrl = loginIn(settings.url)
  const { username = inUrl?.username, password = inUrl?.password } = settings
  if (username === undefined || password === undefined)
    return yield* badSetting(`${table}: set username and password, or put USER:PASSWORD@ in the URL`)
  const url = new URL(Redacted.value(settings.url))
  url.pathname = url.pathname.replace(/\/api\/?$/, "")
  const login = { username, password }
  const backend = yield* HttpBackend.make({ name: "rabbitmq", table, url, login, tls: settings })

  const refusal = (status: number, text: string) => {
    const reason = Option.getOrUndefined(decodeReason(text))?.reason
    // Only RabbitMQ's own 404 means that a name is unknown. Another server's has no reason.
    const code =
      (reason === undefined && status === 404 ? undefined : codesByStatus[status]) ?? "backend_error"
    const detail =
      reason === undefined ? "" : `: ${backend.withoutCredentials(reason).slice(0, maxReasonLength)}`
    return new ToolError({
      code,
      message: `the management API at ${backend.url} answered ${status}${detail}`,
      ...(code === "permission_denied" && {
        suggestions: [
          `Ask an operator to check the login in [${table}], and that user's tags and permissions.`,
        ],
      }),
    })
  }

  const unreadable = (route: string) =>
    new ToolError({
      code: "backend_error",
      message: `the reply from ${backend.url} to ${route} is not what RabbitMQ's management API sends`,
      retryable: false,
      suggestions: [`Ask an operator to check ${table}.url.`],
    })

  const timeout = {
    duration: timeoutMs,
    orElse: () =>
      new ToolError({
        code: "backend_timeout",
        message: `the management API at ${backend.url} did not answer in ${timeoutMs / 1000} s`,
      }),
  }

  const request = <A>({ route, decode, alsoStatus }: Endpoint<A>, given: Request = {}) => {
    const body = given.body && {
      contentType: "application/json",
      bytes: Buffer.from(JSON.stringify(given.body)),
    }
    const method = body ? "POST" : "GET"
    return backend.send({ method, route, target: targetOf(route, given), body }, maxReplyBytes).pipe(
      Effect.timeoutOrElse(timeout),
      Effect.flatMap(({ status, bytes }): Effect.Effect<A, ToolError> => {
        if (status !== 200 && status !== alsoStatus) return Effect.fail(refusal(status, bytes.toString()))
        const reply = decode(bytes.toString())
        return Result.isSuccess(reply) ? Effect.succeed(reply.success) : Effect.fail(unreadable(route))
      }),
    )
  }

  return { url: backend.url, login, request }
})
