import { randomUUID } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { byCodePoint } from "../../../toolkit/Paging.ts"
import { invalidArguments, type ToolError } from "../../../toolkit/ToolError.ts"
import type { Message, QoS } from "../MqttBroker.ts"
import { mqttSettings } from "../settings.ts"
import { FilterTree } from "./FilterTree.ts"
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

export interface Sender {
  readonly clientId: string
  readonly username: string
}

const prefixOf = (filter: string) => filter.replace(/\/?[+#].*/s, "")

/** In order, those of the topics that start with `prefix`. Topics may come and go while it is read. */
function* startingWith(sorted: ReadonlyArray<string>, prefix: string): Generator<string> {
  let index = lowerBound(sorted, prefix)
  for (let topic = sorted[index]; topic !== undefined; topic = sorted[index]) {
    if (!topic.startsWith(prefix)) return
    yield topic
    index = sorted[index] === topic ? index + 1 : lowerBound(sorted, `${topic}\0`)
  }
}

/**
 * Passes once over the topics that any of the filters might select, each with the highest QoS of those that do.
 * A topic that none selects comes without a QoS, so that the reader can pause however few match.
 */
function* candidatesIn(
  sorted: ReadonlyArray<string>,
  filters: ReadonlyMap<string, QoS>,
): Generator<readonly [topic: string, qos: QoS | undefined]> {
  const tree = new FilterTree<"any">()
  const starts = Array.from(filters, ([filter, qos]) => {
    tree.add(filter, "any", qos)
    const prefix = prefixOf(filter)
    return { prefix, isExact: prefix === filter }
  })
  starts.sort((a, b) => byCodePoint(a.prefix, b.prefix) || Number(a.isExact) - Number(b.isExact))
  let covered: string | undefined
  for (const { prefix, isExact } of starts) {
    if (covered !== undefined && prefix.startsWith(covered)) continue
    if (!isExact) covered = prefix
    for (const topic of isExact ? [prefix] : startingWith(sorted, prefix))
      yield [topic, tree.match(topic).get("any")]
  }
}

const limitReached = (limit: string, setting: string) =>
  invalidArguments(
    `the broker holds its limit of ${limit}`,
    `Delete retained messages, publish without retain, or ask an operator to raise mqtt.${setting}.`,
  )

const trackWrites = () => {
  /** Each topic's newest message that is on its way to the disk. It may be in queues already. */
  const writing = new Map<string, Omit<Message, "retain">>()
  const whileWriting = <A>(message: Omit<Message, "retain">, write: Effect.Effect<A, ToolError>) =>
    Effect.suspend(() => {
      const { topic } = message
      writing.set(topic, message)
      return Effect.ensuring(
        write,
        Effect.sync(() => writing.get(topic) === message && writing.delete(topic)),
      )
    })
  return { writing, whileWriting }
}

const make = Effect.gen(function* () {
  const { max_retained_messages: maxMessages, max_retained_bytes: maxBytes } = yield* mqttSettings.read
  const clock = yield* Clock.Clock
  /** Sorted, so that a page or a filter's prefix is found without a scan. */
  const topics: Array<string> = []
  const table = yield* openTable("mqtt_retained", RetainedMessage, {
    onChange: (topic, message) => {
      const index = lowerBound(topics, topic)
      const listed = topics[index] === topic
      if (message !== undefined && !listed) topics.splice(index, 0, topic)
      if (message === undefined && listed) topics.splice(index, 1)
    },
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

  const { writing, whileWriting } = trackWrites()

  /** Succeeds once the message is on disk. An empty one clears its topic. `alongside` runs unless a limit refuses it. */
  const store = (
    { topic, payload, qos }: Omit<Message, "retain">,
    from: Sender = { clientId: "", username: "" },
    alongside: Effect.Effect<void, ToolError> = Effect.void,
  ) => {
    const both = (write: Effect.Effect<unknown, ToolError>) =>
      whileWriting({ topic, payload, qos }, Effect.all([write, alongside], { concurrency: 2, discard: true }))
    if (payload.length === 0) return writeWithinLimits(topic, 0, both(table.remove(topic)))
    const id = randomUUID().replaceAll("-", "").toUpperCase()
    const at = clock.currentTimeMillisUnsafe()
    const message = { id, topic, qos, payload: payload.toString("base64"), at, ...from }
    return writeWithinLimits(topic, sizeOf(message), both(table.put(topic, message)))
  }

  const asMessage = (topic: string): Message | undefined => {
    const row = table.rows.get(topic)
    return row && { topic, qos: row.qos, payload: Buffer.from(row.payload, "base64"), retain: true }
  }

  const newest = (topic: string): Message | undefined => {
    const message = writing.get(topic)
    if (message === undefined) return asMessage(topic)
    return message.payload.length === 0 ? undefined : { ...message, retain: true }
  }

  return {
    store,
    message: asMessage,
    /** Like `message`, but it counts one that is still being stored. */
    newest,
    remove,
    candidates: (filters: ReadonlyMap<string, QoS>) => candidatesIn(topics, filters),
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
