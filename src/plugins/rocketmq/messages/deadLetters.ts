// Reads a group's dead letters straight from the store, so no offset moves and no group is made.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import {
  foreignCursor,
  pageOutput,
  type PageRequest,
  readCursor,
  writeCursor,
} from "../../../toolkit/Paging.ts"
import type { Endpoint, QueueRange } from "../AdminSession.ts"
import { deadLetterTopic } from "../names.ts"
import { findGroup } from "../queries/inventory.ts"
import { sum } from "../wire.ts"
import { askMasters, withheldWarning, type Workflow } from "../Workflow.ts"
import { Message, messageBatch, type Sizes, toMessage } from "./Message.ts"

export const deadLetterFields = {
  consumer_group: Schema.String,
  topic: Schema.String,
  ...pageOutput(Message),
}

/** For each queue, the lowest offset already shown. New dead letters don't shift later pages. */
const ResumeOffsets = Schema.fromJsonString(Schema.Record(Schema.String, Schema.BigIntFromString))

interface Slot {
  readonly offset: bigint
  readonly storeTime: number
  /** Undefined if it could not be read. */
  readonly message: Message | undefined
}

/** Merges the queues by always taking the newest of their first slots. Each queue keeps its order even if its clock jumped. */
function* newestFirst<Queue extends { readonly slots: Array<Slot> }>(queues: ReadonlyArray<Queue>) {
  const headTime = (queue: Queue) => queue.slots[0]?.storeTime ?? -Infinity
  for (;;) {
    const [queue] = queues
      .filter(({ slots }) => slots.length > 0)
      .toSorted((a, b) => headTime(b) - headTime(a))
    const slot = queue?.slots.shift()
    if (queue === undefined || slot === undefined) return
    yield { queue, slot }
  }
}

/** How far back a confined key's dead letters are looked for, in a queue that holds others' too. */
const maxSearched = 1000

interface Reading {
  readonly workflow: Workflow
  readonly broker: Endpoint
  readonly range: QueueRange
  readonly sizes: Sizes
  readonly isWhollyOwn: boolean
}

/** The slots before `end`, newest first, without those that the caller may not read. */
const readSlots = Effect.fnUntraced(function* (reading: Reading, end: bigint, max: number) {
  const { workflow, broker, range, sizes, isWhollyOwn } = reading
  const length = Math.min(max, Math.max(0, Number(end - range.minOffset)))
  const readSlot = Effect.fnUntraced(function* (offset: bigint) {
    const record = yield* workflow.session.messageAt(broker, range.topic, range.queueId, offset)
    if (record && !workflow.mayRead(record, isWhollyOwn)) {
      workflow.warnings.add(withheldWarning)
      return []
    }
    const storeTime = record?.storeTime ?? Number.MAX_SAFE_INTEGER
    return [{ offset, storeTime, message: record && toMessage(broker, record, sizes) }]
  })
  const offsets = Array.from({ length }, (_, n) => end - 1n - BigInt(n))
  const slots: Array<Slot> = (yield* Effect.forEach(offsets, readSlot, { concurrency: 10 })).flat()
  return { slots, isComplete: slots.length === length }
})

const storedIn = ({ minOffset, maxOffset }: QueueRange) => Number(maxOffset - minOffset)

/** One queue's part of a page. The listing reaches down to the offset `oldest`. */
const readPage = (reading: Reading, end: bigint, limit: number) =>
  Effect.map(readSlots(reading, end, limit), ({ slots, isComplete }) =>
    isComplete ? { slots, total: storedIn(reading.range), oldest: reading.range.minOffset } : undefined,
  )

/** As `readPage`, where the caller's messages have to be picked out to be counted. */
const searchPage = Effect.fnUntraced(function* (reading: Reading, end: bigint) {
  const { workflow, range } = reading
  const { slots } = yield* readSlots(reading, range.maxOffset, maxSearched)
  if (storedIn(range) > maxSearched)
    workflow.warnings.add(
      `only the group's newest ${maxSearched} dead letters on ${range.brokerName} were searched`,
    )
  return {
    slots: slots.filter(({ offset }) => offset < end),
    total: slots.length,
    oldest: slots.at(-1)?.offset ?? 0n,
  }
})

export const peekDeadLetters = Effect.fnUntraced(function* (
  workflow: Workflow,
  group: string,
  { limit, cursor }: PageRequest,
  sizes: Sizes,
) {
  const { session } = workflow
  const topic = deadLetterTopic(group)
  const query = [workflow.cluster, topic]
  const resumed = cursor
    ? Schema.decodeUnknownOption(ResumeOffsets)(readCursor(query, cursor))
    : Option.some({})
  if (Option.isNone(resumed)) return yield* foreignCursor
  const resumeOffsets: Record<string, bigint> = { ...resumed.value }

  yield* findGroup(workflow, group)
  const isWhollyOwn = yield* workflow.mayUse(topic)

  const readQueue = Effect.fnUntraced(function* (broker: Endpoint, range: QueueRange) {
    const name = `${range.brokerName}/${range.queueId}`
    const resumeAt = resumeOffsets[name] ?? range.maxOffset
    const end = resumeAt < range.maxOffset ? resumeAt : range.maxOffset
    const reading = { workflow, broker, range, sizes, isWhollyOwn }
    // Even a group that is wholly the caller's may once have read another topic.
    const page = isWhollyOwn ? yield* readPage(reading, end, limit) : undefined
    if (page !== undefined) return { name, range, end, ...page }
    const found = yield* searchPage(reading, end)
    // The cursor holds `end`, which must not tell how many of others' messages came later.
    return { name, range, end: (found.slots[0]?.offset ?? -1n) + 1n, ...found }
  })

  const { answers } = yield* askMasters(workflow, (broker) =>
    Effect.flatMap(session.topicStats(broker, topic), (ranges = []) =>
      Effect.forEach(ranges, (range) => readQueue(broker, range)),
    ),
  )
  const queues = answers.flatMap(([, read]) => read)

  const batch = messageBatch(limit, sizes)
  const items = batch.rows
  for (const { queue, slot } of newestFirst(queues).take(limit)) {
    // A message that doesn't fit is the first of the next page.
    if (slot.message && !batch.add(slot.message)) break
    queue.end = slot.offset
    if (slot.message === undefined)
      workflow.warnings.add(
        `some dead letters on ${queue.range.brokerName} could not be read; they may just have expired`,
      )
  }
  for (const { name, end } of queues) resumeOffsets[name] = end
  const has_more = queues.some(({ oldest, end }) => end > oldest)
  return {
    consumer_group: group,
    topic,
    items,
    count: items.length,
    total_count: sum(queues.map(({ total }) => total)),
    has_more,
    next_cursor: has_more ? writeCursor(query, Schema.encodeSync(ResumeOffsets)(resumeOffsets)) : null,
  }
})
