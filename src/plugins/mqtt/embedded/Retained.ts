import { randomUUID } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { invalidArguments, type ToolError } from "../../../toolkit/ToolError.ts"
import type { Message } from "../MqttBroker.ts"
import { mqttSettings } from "../settings.ts"
import { matches } from "../topics.ts"
import { batchedWrites, openTable } from "./Table.ts"

export const RetainedMessage = Schema.Struct({
  id: Schema.String,
  topic: Schema.String,
  qos: Schema.Literals([0, 1, 2]),
  /** Base64. A Buffer would pin the whole network chunk that it is a slice of. */
  payload: Schema.String,
  at: Schema.Int,
  clientId: Schema.String,
  username: Schema.String,
})
export type RetainedMessage = typeof RetainedMessage.Type

export const payloadSize = (message: RetainedMessage): number => Buffer.byteLength(message.payload, "base64")
const sizeOf = (message: RetainedMessage | undefined) =>
  message ? Buffer.byteLength(message.topic) + payloadSize(message) : 0

/** The index of the first topic that is not before `topic`. */
const lowerBound = (sorted: ReadonlyArray<string>, topic: string) => {
  let [low, high] = [0, sorted.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if ((sorted[middle] ?? topic) < topic) low = middle + 1
    else high = middle
  }
  return low
}

const make = Effect.gen(function* () {
  const { max_retained_messages: maxMessages, max_retained_bytes: maxBytes } = yield* mqttSettings.read
  const clock = yield* Clock.Clock
  /** Sorted, so that a page or a filter's prefix is found without a scan. */
  const topics: Array<string> = []
  const table = yield* openTable("mqtt_retained", RetainedMessage, (topic, message) => {
    const index = lowerBound(topics, topic)
    const listed = topics[index] === topic
    if (message !== undefined && !listed) topics.splice(index, 0, topic)
    if (message === undefined && listed) topics.splice(index, 1)
  })

  // Counted from when a write is asked for, so that a burst can't pass the limits while the disk works.
  const sizes = new Map<string, number>()
  let bytes = 0
  const reserve = (topic: string, size: number) => {
    bytes += size - (sizes.get(topic) ?? 0)
    if (size === 0) sizes.delete(topic)
    else sizes.set(topic, size)
  }
  for (const [topic, message] of table.rows) reserve(topic, sizeOf(message))

  const limitReached = (limit: string, setting: string) =>
    invalidArguments(
      `the broker holds its limit of ${limit}`,
      `Delete retained messages, publish without retain, or ask an operator to raise mqtt.${setting}.`,
    )

  const writeWithinLimits = <A>(topic: string, size: number, write: Effect.Effect<A, ToolError>) =>
    Effect.suspend(() => {
      const before = sizes.get(topic) ?? 0
      if (size > 0 && before === 0 && sizes.size >= maxMessages)
        return Effect.fail(limitReached(`${maxMessages} retained messages`, "max_retained_messages"))
      if (size > before && bytes + size - before > maxBytes)
        return Effect.fail(limitReached(`${maxBytes} retained bytes`, "max_retained_bytes"))
      reserve(topic, size)
      return Effect.tapError(write, () => Effect.sync(() => reserve(topic, sizeOf(table.rows.get(topic)))))
    }).pipe(Effect.uninterruptible)

  const remove = (topic: string) => writeWithinLimits(topic, 0, table.remove(topic))

  /** Succeeds once the message is on disk. An empty one clears its topic. */
  const store = ({ topic, payload, qos }: Omit<Message, "retain">, from = { clientId: "", username: "" }) => {
    if (payload.length === 0) return Effect.asVoid(remove(topic))
    const id = randomUUID().replaceAll("-", "").toUpperCase()
    const at = clock.currentTimeMillisUnsafe()
    const message = { id, topic, qos, payload: payload.toString("base64"), at, ...from }
    return writeWithinLimits(topic, sizeOf(message), table.put(topic, message))
  }

  /** In topic order. Messages may come and go while it is read. */
  function* matching(filter: string): Generator<RetainedMessage> {
    const prefix = filter.replace(/\/?[+#].*/s, "")
    const isExact = prefix === filter
    let index = lowerBound(topics, prefix)
    for (let topic = topics[index]; topic !== undefined; topic = topics[index]) {
      if (!topic.startsWith(prefix)) return
      const message = matches(filter, topic) ? table.rows.get(topic) : undefined
      if (message !== undefined) yield message
      if (isExact) return
      index = topics[index] === topic ? index + 1 : lowerBound(topics, `${topic}\0`)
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
    store,
    messages,
    remove,
    matching,
    get: (topic: string) => table.rows.get(topic),
    count: () => topics.length,
    /** Sorted. It changes as messages come and go. */
    topics: topics as ReadonlyArray<string>,
    // From the end, where a removal moves no other topic.
    removeAll: (sorted: ReadonlyArray<string>) => Effect.forEach(sorted.toReversed(), remove, batchedWrites),
  }
})

/** The embedded broker's retained messages. */
export class Retained extends Context.Service<Retained, Effect.Success<typeof make>>()(
  "mqdesk/mqtt/Retained",
) {
  static readonly layer = Layer.effect(Retained, make)
}
