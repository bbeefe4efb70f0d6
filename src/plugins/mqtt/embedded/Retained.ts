import { randomUUID } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { invalidArguments, type ToolError } from "../../../toolkit/ToolError.ts"
import type { Message } from "../MqttBroker.ts"
import { matches } from "../topics.ts"
import { inOneCommit, openTable } from "./Table.ts"
import { mqttSettings } from "../settings.ts"

const Kept = Schema.Struct({
  id: Schema.String,
  topic: Schema.String,
  qos: Schema.Literals([0, 1, 2]),
  /** Base64. A Buffer would pin the whole network chunk that it is a slice of. */
  payload: Schema.String,
  at: Schema.Int,
  clientId: Schema.String,
  username: Schema.String,
})
export type Kept = typeof Kept.Type

export const payloadSize = (kept: Kept): number => Buffer.byteLength(kept.payload, "base64")
const sizeOf = (kept: Kept | undefined) => (kept ? Buffer.byteLength(kept.topic) + payloadSize(kept) : 0)

/** The index of the first topic that is not before `topic`. */
const position = (sorted: ReadonlyArray<string>, topic: string) => {
  let [low, high] = [0, sorted.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if ((sorted[middle] ?? topic) < topic) low = middle + 1
    else high = middle
  }
  return low
}

const make = Effect.gen(function* () {
  const { max_retained_messages: mostMessages, max_retained_bytes: mostBytes } = yield* mqttSettings.read
  const clock = yield* Clock.Clock
  /** Sorted, so that a page or a filter's prefix is found without a scan. */
  const topics: Array<string> = []
  const table = yield* openTable("mqtt_retained", Kept, (topic, kept) => {
    const index = position(topics, topic)
    const listed = topics[index] === topic
    if (kept !== undefined && !listed) topics.splice(index, 0, topic)
    if (kept === undefined && listed) topics.splice(index, 1)
  })

  // Counted from when a write is asked for, so that a burst can't pass the limits while the disk works.
  const sizes = new Map<string, number>()
  let bytes = 0
  const reserve = (topic: string, size: number) => {
    bytes += size - (sizes.get(topic) ?? 0)
    if (size === 0) sizes.delete(topic)
    else sizes.set(topic, size)
  }
  for (const [topic, kept] of table.rows) reserve(topic, sizeOf(kept))

  const full = (limit: string, setting: string) =>
    invalidArguments(
      `the broker holds its limit of ${limit}`,
      `Delete retained messages, publish without retain, or ask an operator to raise mqtt.${setting}.`,
    )

  const reserving = <A>(topic: string, size: number, write: Effect.Effect<A, ToolError>) =>
    Effect.suspend(() => {
      const before = sizes.get(topic) ?? 0
      if (size > 0 && before === 0 && sizes.size >= mostMessages)
        return Effect.fail(full(`${mostMessages} retained messages`, "max_retained_messages"))
      if (size > before && bytes + size - before > mostBytes)
        return Effect.fail(full(`${mostBytes} retained bytes`, "max_retained_bytes"))
      reserve(topic, size)
      return Effect.tapError(write, () => Effect.sync(() => reserve(topic, sizeOf(table.rows.get(topic)))))
    }).pipe(Effect.uninterruptible)

  const remove = (topic: string) => reserving(topic, 0, table.remove(topic))

  /** Succeeds once the message is on disk. An empty one clears its topic. */
  const keep = ({ topic, payload, qos }: Omit<Message, "retain">, from = { clientId: "", username: "" }) => {
    if (payload.length === 0) return Effect.asVoid(remove(topic))
    const id = randomUUID().replaceAll("-", "").toUpperCase()
    const at = clock.currentTimeMillisUnsafe()
    const kept = { id, topic, qos, payload: payload.toString("base64"), at, ...from }
    return reserving(topic, sizeOf(kept), table.put(topic, kept))
  }

  /** In topic order. Messages may come and go while it is read. */
  function* matching(filter: string): Generator<Kept> {
    const prefix = filter.replace(/\/?[+#].*/s, "")
    const isExact = prefix === filter
    let index = position(topics, prefix)
    for (let topic = topics[index]; topic !== undefined; topic = topics[index]) {
      if (!topic.startsWith(prefix)) return
      const kept = matches(filter, topic) ? table.rows.get(topic) : undefined
      if (kept !== undefined) yield kept
      if (isExact) return
      index = topics[index] === topic ? index + 1 : position(topics, `${topic}\0`)
    }
  }

  const messages = (filter: string): Iterable<Message> =>
    matching(filter).map(({ topic, qos, payload }) => ({
      topic,
      qos,
      payload: Buffer.from(payload, "base64"),
      retain: true,
    }))

  return {
    keep,
    messages,
    remove,
    matching,
    get: (topic: string) => table.rows.get(topic),
    count: () => topics.length,
    slice: (start: number, end: number) =>
      topics.slice(start, end).flatMap((topic) => table.rows.get(topic) ?? []),
    // From the end, where a removal moves no other topic.
    clear: Effect.suspend(() => Effect.forEach(topics.toReversed(), remove, inOneCommit)),
  }
})

/** The embedded broker's retained messages. */
export class Retained extends Context.Service<Retained, Effect.Success<typeof make>>()(
  "mqdesk/mqtt/Retained",
) {
  static readonly layer = Layer.effect(Retained, make)
}
