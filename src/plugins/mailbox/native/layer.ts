// Answers `$mq9.AI.*` in a queue group: admits, runs, audits and replies.
import type { Msg } from "@nats-io/transport-node"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { AuditLog } from "../../../access/AuditLog.ts"
import { Shutdown } from "../../../toolkit/Shutdown.ts"
import { Settings } from "../../../toolkit/core.ts"
import { quote } from "../../../lib/schema/nearest.ts"
import { StartupError } from "../../../lib/StartupError.ts"
import { natsDialer } from "../../../lib/nats/connection.ts"
import { type MailboxError, refusal } from "../MailboxError.ts"
import { errorCodeOf } from "../requester.ts"
import { type Exchange, makeRoutes, nativeKey, type Route } from "./routes.ts"
import { mq9Settings } from "./settings.ts"

const prefix = "$mq9.AI."
const longestWaitSeconds = 50

const readOnly = refusal("forbidden", "the service is read-only", "Only QUERY and DISCOVER are answered.")
const busy = refusal("busy", "too many requests are in flight", "Wait briefly, then retry.")
const late = refusal("unavailable", "the request timed out", "Retry; it may have taken effect.")
const crashed = refusal("crashed", "the request failed unexpectedly", "The service log has the cause.")
const overlong = refusal("invalid", "the reply exceeds the server's max_payload", "Ask with a smaller limit.")
const unaudited = refusal(
  "crashed",
  "the request ran, but its audit record could not be stored",
  "Don't repeat it blindly. Ask an operator to check the service's storage.",
)

const failure = ({ reason, message, next }: MailboxError) =>
  JSON.stringify({
    error: `${message}${message.endsWith("?") ? "" : "."} ${next}`,
    code: errorCodeOf[reason],
    retryable: reason === "busy" || reason === "full" || reason === "unavailable",
  })

export const layer = Layer.effectDiscard(
  Effect.gen(function* () {
    const { mcp, limits, http } = yield* Settings
    const mq9 = yield* mq9Settings.read
    const audit = yield* AuditLog
    const routes = Object.values(yield* makeRoutes).map((route) => ({ ...route, inFlight: 0 }))
    const { connection, isUp } = yield* Effect.flatten(natsDialer("mq9", mq9))
    const stopping = yield* Latch.make()
    const requests = yield* FiberSet.make()
    const fork = yield* FiberSet.runtime(requests)()

    const reply = (message: Msg, text: string) =>
      isUp() &&
      Result.getOrElse(
        Result.try(() => message.respond(text)),
        () => false,
      )

    const record = (route: Route, time: number, now: number, ran: boolean, error?: MailboxError) =>
      audit.record({
        time,
        access: ran ? route.access : "read",
        from: "mq9",
        key: nativeKey,
        operation: prefix + route.subject.replace(/\.$/, ""),
        result: error ? errorCodeOf[error.reason] : "ok",
        durationMs: now - time,
        address: null,
      })

    const attempt = (route: Route, exchange: Exchange) =>
      Effect.suspend(() => route.answer(exchange)).pipe(
        Effect.map((fields) => JSON.stringify({ error: "", ...fields })),
        Effect.filterOrFail(
          (text) => Buffer.byteLength(text) <= exchange.maxPayload,
          () => overlong,
        ),
        Effect.timeoutOrElse({
          duration: (limits.call_timeout_seconds + longestWaitSeconds) * 1000,
          orElse: () => Effect.andThen(exchange.undo, Effect.fail(late)),
        }),
        Effect.catchDefect((defect) =>
          Effect.logError("an mq9 request failed", defect).pipe(
            Effect.andThen(exchange.undo),
            Effect.andThen(Effect.fail(crashed)),
          ),
        ),
        Effect.result,
      )

    const serve = Effect.fnUntraced(function* (route: Route, message: Msg) {
      const startedAt = yield* Clock.currentTimeMillis
      const undos: Array<Effect.Effect<void>> = []
      const undo = Effect.suspend(() => Effect.all(undos.splice(0), { discard: true }))
      yield* Effect.gen(function* () {
        const outcome = yield* attempt(route, {
          target: message.subject.slice(prefix.length + route.subject.length),
          data: message.data,
          // The client parses headers on first use, and throws on bad ones.
          get headers() {
            return message.headers
          },
          maxPayload: connection.info?.max_payload ?? 1024 * 1024,
          undo,
          requester: {
            key: nativeKey,
            agent: nativeKey,
            administrator: false,
            stopping: stopping.await,
            ifUndelivered: (effect) => void undos.push(effect),
          },
        })
        const error = Result.isFailure(outcome) ? outcome.failure : undefined
        const ran = error?.reason !== "invalid"
        const stored = record(route, startedAt, yield* Clock.currentTimeMillis, ran, error)
        if (!error && route.access === "write" && !(yield* Effect.isSuccess(stored)))
          return void reply(message, failure(unaudited))
        if (reply(message, Result.getOrElse(outcome, failure))) undos.length = 0
      }).pipe(Effect.ensuring(undo))
    })

    const refuse = (route: Route, message: Msg, error: MailboxError) =>
      Effect.map(Clock.currentTimeMillis, (now) => {
        // A refusal's record is taken at once, and nothing waits for it.
        void record(route, now, now, false, error)
        reply(message, failure(error))
      })

    const admit = (message: Msg) => {
      // A reply goes out with mqdesk's own rights, so a caller may not aim it at `$JS.API` or the store.
      if (message.reply?.startsWith("$")) return
      const name = message.subject.slice(prefix.length)
      const route = routes.find(({ subject }) =>
        subject.endsWith(".") ? name.startsWith(subject) : name === subject,
      )
      if (route === undefined) {
        const known = routes.map(({ subject }) => subject.replace(/\.$/, ".{address}")).join(", ")
        const reason = `unrecognized mq9 subject: ${quote(message.subject)}`
        reply(message, failure(refusal("invalid", reason, `After ${prefix} use one of ${known}.`)))
      } else if (mcp.read_only && route.access === "write") {
        fork(refuse(route, message, readOnly))
      } else if (route.inFlight >= mq9.max_in_flight) {
        // Counted by command, so that parked fetches can't keep out the sends that would wake them.
        fork(refuse(route, message, busy))
      } else {
        route.inFlight++
        fork(serve(route, message)).addObserver(() => route.inFlight--)
      }
    }

    const subscription = connection.subscribe(`${prefix}>`, {
      queue: "mqdesk",
      callback: (error, message) =>
        void (error
          ? fork(Effect.logError(`mq9 requests are not arriving: ${error.message}`))
          : admit(message)),
    })
    const flush = Effect.tryPromise(() => connection.flush())
    if (!(yield* Effect.isSuccess(flush)) || subscription.isClosed()) {
      return yield* new StartupError({
        message: `cannot subscribe to ${prefix}> (mq9.url). Check this NATS user's permissions.`,
      })
    }

    const briefly = (effect: Effect.Effect<void, unknown>) =>
      Effect.ignore(Effect.timeout(effect, "1 second"))
    const stopTaking = yield* Effect.cached(
      Effect.andThen(briefly(Effect.tryPromise(() => subscription.drain())), stopping.open),
    )
    yield* Effect.forkScoped(Effect.andThen((yield* Shutdown).await, stopTaking))
    yield* Effect.addFinalizer(() =>
      stopTaking.pipe(
        Effect.andThen(
          Effect.timeoutOption(FiberSet.awaitEmpty(requests), http.shutdown_grace_seconds * 1000),
        ),
        Effect.andThen(briefly(flush)),
      ),
    )
  }),
)
