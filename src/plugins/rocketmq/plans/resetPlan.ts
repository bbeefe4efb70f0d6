import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { invalidArguments } from "../../../toolkit/ToolError.ts"
import * as Field from "../../../lib/schema/Field.ts"
import { groupField, Name, topicField } from "../names.ts"
import { broadcastNote, byQueue, lagSummary, measureLag, type QueueLag } from "../queries/lag.ts"
import { sum, time } from "../wire.ts"
import { addressOf, mqadmin } from "./mqadmin.ts"
import { planTool } from "./planTool.ts"

/** Keeps a plan for hundreds of queues small; its totals still cover them all. */
const mostQueuesShown = 32

/** Earlier than any real message, and later than any time given in seconds by mistake. */
const year2001 = 1_000_000_000_000

const clamp = (value: bigint, { minOffset, maxOffset }: QueueLag) =>
  value < minOffset ? minOffset : value > maxOffset ? maxOffset : value

const label = (queue: QueueLag) => `${queue.brokerName} queue ${queue.queueId}`

export const resetConsumerOffset = planTool({
  type: "reset_consumer_offset",
  title: "Plan a RocketMQ offset reset",
  description:
    "Plan moving a consumer group's position in a topic, to a time or an offset, and count what it would replay or skip.",
  desired: Schema.Struct({
    topic: topicField,
    consumer_group: groupField,
    timestamp_millis: Field.optional(
      Field.intBetween(0, 8e15),
      "Resume at this Unix time in milliseconds; 0 is the oldest message. Give this or target_offset.",
    ),
    target_offset: Field.optional(Schema.Natural, "Resume at this offset in each queue."),
    broker_name: Field.optional(Name, "With target_offset, only this broker's queues."),
    queue_id: Field.optional(Schema.Natural, "With target_offset, only queues with this id."),
  }),
  draft: Effect.fnUntraced(function* (workflow, desired) {
    const {
      topic,
      consumer_group: group,
      timestamp_millis: at,
      target_offset,
      broker_name,
      queue_id,
    } = desired
    if ((at === undefined) === (target_offset === undefined))
      return yield* invalidArguments("desired: give exactly one of timestamp_millis and target_offset")
    if (at !== undefined && at > 0 && at < year2001)
      return yield* invalidArguments("desired.timestamp_millis: this looks like seconds; give milliseconds")
    if (at !== undefined && (broker_name ?? queue_id) !== undefined)
      return yield* invalidArguments("desired: broker_name and queue_id go with target_offset")

    const measured = yield* measureLag(workflow, topic, group)
    if (measured.broadcast) return yield* invalidArguments(broadcastNote, "Reset each client's own offsets.")
    const chosen = measured.brokers
      .flatMap(({ broker, queues }) => queues.map((queue) => ({ ...queue, broker })))
      .filter(
        (queue) =>
          (broker_name ?? queue.brokerName) === queue.brokerName &&
          (queue_id ?? queue.queueId) === queue.queueId,
      )
      .toSorted(byQueue)
    if (chosen.length === 0)
      return yield* invalidArguments(
        "desired: no queue of the topic matches",
        "rocketmq_get_consumer_lag lists its queues.",
      )
    const moves = yield* Effect.forEach(
      chosen,
      (queue) =>
        Effect.map(
          at === undefined
            ? Effect.succeed(BigInt(target_offset ?? 0))
            : workflow.session.offsetAt(queue.broker, topic, queue.queueId, at),
          (to) => ({ queue, to, distance: Number(to - clamp(queue.consumerOffset, queue)) }),
        ),
      { concurrency: 64 },
    )
    const outside =
      at === undefined ? moves.find(({ queue, to }) => clamp(to, queue) !== to)?.queue : undefined
    if (outside !== undefined) {
      return yield* invalidArguments(
        `desired.target_offset: ${label(outside)} has offsets ${outside.minOffset} to ${outside.maxOffset}`,
        "Choose one queue with broker_name and queue_id, or use timestamp_millis.",
      )
    }
    const wholeTopic = at ?? (target_offset === 0 && chosen.length === measured.queues.length ? 0 : undefined)
    if (wholeTopic === undefined && target_offset === 0) {
      return yield* invalidArguments(
        "desired.target_offset: mqadmin can't set single queues to 0",
        "Use timestamp_millis 0 to replay the whole topic.",
      )
    }

    const moved = moves.filter(({ distance }) => distance !== 0)
    const replayed = -sum(moves.map(({ distance }) => Math.min(0, distance)))
    const skipped = sum(moves.map(({ distance }) => Math.max(0, distance)))
    const setOffset = (queue: QueueLag, o: bigint) =>
      mqadmin("resetOffsetByTime", {
        g: group,
        t: topic,
        s: "now",
        b: addressOf(queue.brokerName),
        q: queue.queueId,
        o,
      })
    const shown = (lines: ReadonlyArray<string>) => [
      ...lines.slice(0, mostQueuesShown),
      ...(lines.length > mostQueuesShown ? [`and ${lines.length - mostQueuesShown} more queues`] : []),
    ]
    const { totals, rows } = lagSummary(measured, topic, group)
    return {
      summary: `Reset ${group} in ${topic} to ${at === undefined ? `offset ${target_offset}` : at === 0 ? "the oldest message" : time(at)}.`,
      current: { ...totals, total_count: rows.length, items: rows.slice(0, mostQueuesShown) },
      precondition: rows.map((row) => row.consumer_offset),
      changes: shown(
        moved.map(({ queue, to }) => `${label(queue)}: offset ${queue.consumerOffset} -> ${to}`),
      ),
      impact: [
        `${replayed} messages would be replayed and ${skipped} skipped, in ${moved.length} of ${rows.length} queues.`,
        `Lag would go from ${totals.total_lag} to ${(totals.total_lag ?? 0) + replayed - skipped}.`,
        measured.clientCount === 0
          ? "No client is online; the group starts there when one connects."
          : `${measured.clientCount} clients are online, so these counts keep moving.`,
        ...(at !== undefined && at > (yield* Clock.currentTimeMillis)
          ? ["The time is in the future, so the reset goes to each queue's end."]
          : []),
        ...(wholeTopic === undefined ? ["Setting single queues needs RocketMQ 5."] : []),
      ],
      commands:
        wholeTopic === undefined
          ? moved.map(({ queue, to }) => setOffset(queue, to))
          : [mqadmin("resetOffsetByTime", { g: group, t: topic, s: wholeTopic })],
      rollback: shown(
        moved.map(({ queue }) =>
          queue.consumerOffset > 0n
            ? setOffset(queue, clamp(queue.consumerOffset, queue))
            : `${label(queue)} was at 0, which only a reset of the whole topic to time 0 restores`,
        ),
      ),
    }
  }),
})
