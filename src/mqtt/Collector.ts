import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import type { Call } from "../catalog/Call.ts"
import { ToolError } from "../catalog/ToolError.ts"
import { Settings } from "../config/Settings.ts"
import { Batch, Row } from "./Batch.ts"
import { MqttBroker, type QoS } from "./MqttBroker.ts"

const StopReason = Schema.Literals(["max_messages", "max_bytes", "timeout", "shutdown", "connection_lost"])
type StopReason = typeof StopReason.Type

export const Collected = Schema.Struct({
  messages: Schema.Array(Row),
  stop_reason: StopReason,
  hint: Schema.optionalKey(Schema.String),
})

export interface CollectRequest {
  readonly topic_filter: string
  readonly qos: QoS
  readonly max_messages: number
  readonly max_bytes: number
  readonly timeout_seconds: number
}

type Observer = Pick<Call, "progress" | "stopping">

/** What a reply needs beside its rows: the envelope, the reason and the hint. */
const envelopeBytes = 800

const hints: Partial<Record<StopReason, string>> = {
  max_bytes: "The reply is full. For more, raise max_bytes or narrow topic_filter.",
  shutdown: "The service began to stop, so later messages are missing. Collect again once it is back.",
  connection_lost: "The connection to the broker was lost, so later messages are missing. Collect again.",
}

export class Collector extends Context.Service<
  Collector,
  {
    readonly running: () => number
    /** Subscribes, gathers messages until a limit is met, and unsubscribes however it ends. */
    readonly collect: (
      request: CollectRequest,
      call: Observer,
    ) => Effect.Effect<typeof Collected.Type, ToolError>
  }
>()("mqdesk/mqtt/Collector") {
  static readonly layer = Layer.effect(
    Collector,
    Effect.gen(function* () {
      const { mqtt, limits } = yield* Settings
      const broker = yield* MqttBroker
      const slots = yield* Semaphore.make(mqtt.max_collects)
      const busy = new ToolError({
        code: "rate_limited",
        message: `${mqtt.max_collects} collects are running, which is the most allowed at once`,
        suggestions: ["Retry when one has ended, or watch several topics with one wildcard filter."],
        retryAfterMs: 1000,
      })

      const fill = Effect.fnUntraced(function* (batch: Batch, request: CollectRequest, call: Observer) {
        // Messages go straight into the batch, so a slow reader of progress can neither lose nor pile them up.
        const arrivals = yield* Queue.sliding<void>(1)
        const subscription = yield* broker.subscribe(request.topic_filter, request.qos, (message) => {
          batch.add(message)
          Queue.offerUnsafe(arrivals, undefined)
          return batch.full === undefined
        })

        const untilFull = Effect.gen(function* () {
          const total = request.max_messages
          let reported = 0
          yield* call.progress({ progress: reported, total, message: "subscribed" })
          while (batch.full === undefined) {
            yield* Queue.take(arrivals)
            if (batch.rows.length === reported) continue
            reported = batch.rows.length
            yield* call.progress({ progress: reported, total })
          }
          return batch.full
        })
        const untilTimeout = Effect.sleep(Duration.seconds(request.timeout_seconds)).pipe(
          Effect.andThen(subscription.confirm),
          Effect.as("timeout" as const),
        )
        return yield* Effect.raceAllFirst([untilFull, untilTimeout, subscription.lost])
      })

      let running = 0
      const counted = Effect.acquireRelease(
        Effect.sync(() => running++),
        () => Effect.sync(() => running--),
      )

      const run = Effect.fnUntraced(function* (request: CollectRequest, call: Observer) {
        const batch = new Batch(
          request.max_messages,
          Math.min(request.max_bytes, limits.result_bytes) - envelopeBytes,
        )
        const ended = yield* Effect.scoped(Effect.andThen(counted, fill(batch, request, call))).pipe(
          Effect.raceFirst(Effect.as(call.stopping, "shutdown" as const)),
          // With nothing to show, a success would read as "nothing was published".
          Effect.catch((error) =>
            batch.rows.length === 0 ? Effect.fail(error) : Effect.succeed("connection_lost" as const),
          ),
        )
        const stop_reason = batch.full ?? ended
        const hint = hints[stop_reason]
        return { messages: batch.rows, stop_reason, ...(hint !== undefined && { hint }) }
      })

      return {
        running: () => running,
        collect: (request, call) =>
          run(request, call).pipe(
            slots.withPermitsIfAvailable(1),
            Effect.flatMap(Option.match({ onNone: () => Effect.fail(busy), onSome: Effect.succeed })),
          ),
      }
    }),
  )
}
