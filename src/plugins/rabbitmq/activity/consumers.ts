// What each of a queue's consumers holds, which only its channel's statistics tell.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schema from "effect/Schema"
import { Figure, youngMs } from "../../../toolkit/Flow.ts"
import { endpoint } from "../management/Api.ts"
import { type Consumer, maybe, MessageStats } from "../management/shapes.ts"
import type { RabbitMq } from "../RabbitMq.ts"
import { type Activity, toleratedSeconds, usualPauseOf } from "./Activity.ts"
import type { Observed } from "./observe.ts"
import { AlwaysHeld, findAlwaysHeld, findPile, Pile, type SharedChannel } from "./sharedChannels.ts"
import { samplesQuery, secondsSinceRise, timelineOf, valueAt, windowSeconds } from "./Timeline.ts"

const Count = Schema.Finite

/** One channel's consumers of the queue. */
const Holder = Schema.Struct({
  channel: Schema.String,
  /** 0 is unlimited. */
  prefetch: Count,
  /** Null if the channel also consumes from another queue. */
  unacknowledged: Figure,
  /** For how long it has neither finished nor been sent a message. */
  quiet_seconds: Count,
  usual_pause_seconds: Count,
})
export type Holder = typeof Holder.Type

export const Consumers = Schema.Struct({
  active: Count,
  /** Behind a single active consumer. */
  waiting: Count,
  /** The active ones that acknowledge, and show no prefetch limit. RabbitMQ 4 doesn't show a channel's global one. */
  unlimited: Count,
  /** The other active ones' limits together. */
  prefetch_total: Count,
  /** When RabbitMQ closes a channel that doesn't acknowledge. */
  timeout_ms: Schema.optionalKey(Count),
  /** A few channels: first the one that holds most, then the longest quiet, and the one that holds least. */
  holders: Schema.Array(Holder),
  always_held: Schema.optionalKey(AlwaysHeld),
  piled_up: Schema.optionalKey(Pile),
  /** Channels that were not examined. */
  unexamined: Count,
})

type Consumers = typeof Consumers.Type

const maxQuietHolders = 4

const oneChannel = endpoint(
  "/channels/{name}",
  Schema.Struct({
    consumer_count: maybe(Schema.Finite),
    global_prefetch_count: maybe(Schema.Finite),
    messages_unacknowledged: maybe(Schema.Finite),
    message_stats: MessageStats,
  }),
)

const prefetchOf = (consumers: ReadonlyArray<Consumer>) =>
  sumAll(consumers.map((each) => each.prefetch_count ?? 0))

const readChannel = Effect.fnUntraced(function* (
  rabbit: RabbitMq,
  name: string,
  own: ReadonlyArray<Consumer>,
) {
  const channel = yield* rabbit.api.request(oneChannel, { path: { name }, query: samplesQuery })
  const timeline = timelineOf(channel.message_stats)
  const { delivered, finished } = timeline
  const isHolding = (index: number) => valueAt(delivered, index) > valueAt(finished, index)
  const holder: Holder = {
    channel: name,
    prefetch: prefetchOf(own) || (channel.global_prefetch_count ?? 0),
    unacknowledged: channel.consumer_count === own.length ? (channel.messages_unacknowledged ?? null) : null,
    quiet_seconds: Math.min(...[delivered, finished].map((each) => secondsSinceRise(each) ?? windowSeconds)),
    usual_pause_seconds: usualPauseOf(timeline, isHolding),
  }
  const shared: SharedChannel = {
    channel: name,
    prefetch: Math.min(...own.map((each) => each.prefetch_count ?? 0)),
    unacknowledged: channel.messages_unacknowledged ?? 0,
    mostHeld: delivered.map((count, index) => count - valueAt(finished, index)),
  }
  return { holder, shared, isShared: (channel.consumer_count ?? 0) > 1 }
})

/** Those that have held messages the longest, and those that hold the most and the least. */
const mostTelling = (holders: ReadonlyArray<Holder>) => {
  const byHeld = holders.toSorted((a, b) => (b.unacknowledged ?? -1) - (a.unacknowledged ?? -1))
  const byQuiet = holders
    .filter((each) => each.unacknowledged)
    .toSorted((a, b) => b.quiet_seconds - a.quiet_seconds)
  return [...new Set([...byHeld.slice(0, 1), ...byQuiet.slice(0, maxQuietHolders), ...byHeld.slice(-1)])]
}

export const readConsumers = Effect.fnUntraced(function* (
  rabbit: RabbitMq,
  { queue, timeline }: Pick<Observed, "queue" | "timeline">,
  maxChannels: number,
) {
  const all = queue.consumer_details ?? []
  const active = all.filter(({ activity_status }) => activity_status !== "waiting")
  const acknowledging = active.filter(({ ack_required }) => ack_required)
  // A stream doesn't count what its consumers hold.
  const holdsAny = queue.type === "stream" || Boolean(queue.messages_unacknowledged)
  const channels = Map.groupBy(holdsAny ? acknowledging : [], ({ channel_details }) => channel_details?.name)
  const found = yield* Effect.forEach(
    [...channels].slice(0, maxChannels),
    ([name, own]) =>
      name === undefined
        ? Effect.undefined
        : Effect.catchIf(
            readChannel(rabbit, name, own),
            // It has closed, or it is another user's and ours lacks the monitoring tag.
            ({ code }) => code === "not_found" || code === "permission_denied",
            () => Effect.undefined,
          ),
    { concurrency: 8 },
  )
  const holders = found.flatMap((each) => each?.holder ?? [])
  const shared = found.flatMap((each) => (each?.isShared ? each.shared : []))
  const piled_up =
    holders.length === channels.size && holders.length > 1
      ? findPile(
          shared,
          sumAll(found.map((each) => each?.shared.unacknowledged ?? 0)),
          queue.messages_unacknowledged ?? 0,
        )
      : undefined
  // A lone consumer's stall shows in the queue's own totals, and ready messages would raise the depth.
  const always_held =
    acknowledging.length > 1 && queue.messages_ready === 0
      ? findAlwaysHeld(shared, timeline.depth)
      : undefined
  const limitedByChannel = holders.filter(
    ({ channel, prefetch }) => prefetch > prefetchOf(channels.get(channel) ?? []),
  )
  const timeout_ms = acknowledging[0]?.consumer_timeout
  return {
    active: active.length,
    waiting: all.length - active.length,
    unlimited: acknowledging.filter(
      ({ prefetch_count, channel_details }) =>
        !prefetch_count && !limitedByChannel.some(({ channel }) => channel === channel_details?.name),
    ).length,
    prefetch_total: prefetchOf(acknowledging) + sumAll(limitedByChannel.map(({ prefetch }) => prefetch)),
    ...(timeout_ms !== undefined && { timeout_ms }),
    holders: mostTelling(holders),
    ...(always_held && { always_held }),
    ...(piled_up && { piled_up }),
    unexamined: channels.size - holders.length,
  } satisfies Consumers
})

export const hasFullPrefetch = ({ prefetch, unacknowledged }: Holder): boolean =>
  prefetch > 0 && (unacknowledged ?? 0) >= prefetch

/** Those that have held their messages for several times as long as the queue's consumers take for one. */
export const stuckHolders = ({ active, holders }: Consumers, { finished_per_second: rate }: Activity) =>
  holders.filter((holder) => {
    const paceSeconds = rate > 0 ? active / rate : 0
    // With prefetch to spare it may be gathering a batch.
    const minSeconds = hasFullPrefetch(holder) ? 0 : youngMs / 1000
    const patience = Math.max(minSeconds, 3 * paceSeconds, toleratedSeconds(holder.usual_pause_seconds))
    return Boolean(holder.unacknowledged) && holder.quiet_seconds >= patience
  })
