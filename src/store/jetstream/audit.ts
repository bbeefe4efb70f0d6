import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { Settings } from "../../config/Settings.ts"
import { AuditStore, decodeGroup } from "../AuditStore.ts"
import { JetStream } from "./JetStream.ts"

/** A stream can be bounded in bytes but not in records, which take about this many each. */
const bytesPerRecord = 200
const leastBytes = 1024 * 1024

/** One message for each group, and one stream each for reads and writes, so that neither pushes the other out. */
export const layer = Layer.effect(
  AuditStore,
  Effect.gen(function* () {
    const { audit } = yield* Settings
    const { manager, attempt, ensureStream, subject } = yield* JetStream
    const client = manager.jetstream()
    const limits = {
      max_bytes: Math.max(leastBytes, audit.max_records * bytesPerRecord),
      max_age: Duration.toMillis(Duration.days(audit.max_days)) * 1e6,
    }
    const streams = yield* Effect.forEach(["read", "write"], (access) =>
      ensureStream(`audit_${access}`, { subjects: [subject(`audit.${access}`)], ...limits }),
    )

    const groupAt = (stream: string, seq: number) =>
      attempt(async () => {
        const message = seq < 1 ? null : await manager.streams.getMessage(stream, { seq })
        return message === null
          ? []
          : [{ stream, seq, storedAt: message.time.getTime(), records: decodeGroup(message.string()) }]
      })
    const newestOf = (stream: string) =>
      Effect.flatMap(
        attempt(() => manager.streams.info(stream)),
        ({ state }) => groupAt(stream, state.last_seq),
      )

    type Next = Effect.Success<ReturnType<typeof groupAt>>

    /** Merges the streams: gives the newer of their next groups, and reads the one before it. */
    const takeNewer = Effect.fnUntraced(function* (candidates: Next) {
      const [newer, ...others] = candidates.toSorted((a, b) => b.storedAt - a.storedAt)
      const rest = newer && [...others, ...(yield* groupAt(newer.stream, newer.seq - 1))]
      return [newer ? [newer.records] : [], Option.fromNullishOr(rest)] as const
    })
    const newestFirst = Stream.unwrap(
      Effect.map(Effect.forEach(streams, newestOf), (newest) => Stream.paginate(newest.flat(), takeNewer)),
    )

    return {
      append: (group) =>
        Effect.asVoid(
          attempt(() => client.publish(subject(`audit.${group[0].access}`), JSON.stringify(group))),
        ),
      newestFirst,
    }
  }),
)
