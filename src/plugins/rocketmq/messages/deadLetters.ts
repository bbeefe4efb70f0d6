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
import { askMasters, type Workflow } from "../Workflow.ts"
import { Message, toMessage } from "./Message.ts"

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

export const peekDeadLetters = Effect.fnUntraced(function* (
  workflow: Workflow,
  group: string,
  { limit, cursor }: PageRequest,
  maxPayloadBytes: number,
) {
  const { session } = workflow
  const topic = deadLetterTopic(group)
  const query = [workflow.cluster, topic]
  const resumed = cursor
    ? Schema.decodeUnknownOption(ResumeOffsets)(readCursor(query, cursor))
    : Option.some({})
  if (Option.isNone(resumed)) return yield* foreignCursor
  const resumeOffsets: Record<string, bigint> = { ...resumed.value }

  const readQueue = Effect.fnUntraced(function* (broker: Endpoint, range: QueueRange) {
    const name = `${range.brokerName}/${range.queueId}`
    const resumeAt = resumeOffsets[name] ?? range.maxOffset
    const end = resumeAt < range.maxOffset ? resumeAt : range.maxOffset
    const length = Math.min(limit, Math.max(0, Number(end - range.minOffset)))
    const slots = yield* Effect.forEach(
      Array.from({ length }, (_, n) => end - 1n - BigInt(n)),
      (offset) =>
        Effect.map(session.messageAt(broker, topic, range.queueId, offset), (record): Slot => ({
          offset,
          storeTime: record?.storeTime ?? Number.MAX_SAFE_INTEGER,
          message: record && toMessage(broker, record, maxPayloadBytes),
        })),
      { concurrency: 10 },
    )
    return { name, range, end, slots }
  })

  yield* findGroup(workflow, group)
  const { answers } = yield* askMasters(workflow, (broker) =>
    Effect.flatMap(session.topicStats(broker, topic), (ranges = []) =>
      Effect.forEach(ranges, (range) => readQueue(broker, range)),
    ),
  )
  const queues = answers.flatMap(([, read]) => read)

  const items: Array<Message> = []
  for (const { queue, slot } of newestFirst(queues).take(limit)) {
    queue.end = slot.offset
    if (slot.message) items.push(slot.message)
    else
      workflow.warnings.add(
        `some dead letters on ${queue.range.brokerName} could not be read; they may just have expired`,
      )
  }
  for (const { name, end } of queues) resumeOffsets[name] = end
  const has_more = queues.some(({ range, end }) => end > range.minOffset)
  return {
    consumer_group: group,
    topic,
    items,
    count: items.length,
    total_count: sum(queues.map(({ range }) => Number(range.maxOffset - range.minOffset))),
    has_more,
    next_cursor: has_more ? writeCursor(query, Schema.encodeSync(ResumeOffsets)(resumeOffsets)) : null,
  }
})
