// RabbitMQ counts by channel, so a stuck consumer hides behind others on its channel. What gives it away is the
// queue's depth, which never falls below the prefetch that it sits on.
import * as Schema from "effect/Schema"
import { youngMs } from "../../../toolkit/Flow.ts"
import { minStallSeconds } from "./Activity.ts"
import { type Series, stepSeconds, valueAt } from "./Timeline.ts"

/** A channel with several consumers, of this queue or others. */
export interface SharedChannel {
  readonly channel: string
  /** The least prefetch limit among its consumers of this queue. */
  readonly prefetch: number
  /** From all its queues. */
  readonly unacknowledged: number
  /** The most that it can have held at each step. */
  readonly mostHeld: Series
}

/** So many messages were unacknowledged in every sample, and this channel holds enough of them to fill a prefetch. */
export const AlwaysHeld = Schema.Struct({
  channel: Schema.String,
  prefetch: Schema.Finite,
  count: Schema.Finite,
  seconds: Schema.Finite,
  /** The depth mostly rests at exactly that many whole prefetches, where work in flight would vary. */
  is_pinned: Schema.Boolean,
})
export type AlwaysHeld = typeof AlwaysHeld.Type

const minSamples = minStallSeconds / stepSeconds + 1

const alwaysHeldOn = (
  { channel, prefetch, mostHeld }: SharedChannel,
  depth: Series,
): AlwaysHeld | undefined => {
  const hadRoom = (count: number, index: number) =>
    Math.min(count, valueAt(mostHeld, index + mostHeld.length - depth.length)) < prefetch
  const samples = depth.slice(depth.findLastIndex(hadRoom) + 1)
  if (samples.length < minSamples) return undefined
  const count = Math.min(...samples)
  const isResting = 2 * samples.filter((each) => each === count).length > samples.length
  const isAllOnChannel = Math.min(...mostHeld.slice(-samples.length)) >= count
  return {
    channel,
    prefetch,
    count,
    seconds: (samples.length - 1) * stepSeconds,
    // One message at a time is also how a healthy caller that waits for each reply looks.
    is_pinned: isResting && isAllOnChannel && prefetch > 1 && count % prefetch === 0,
  }
}

/** For a queue with no message ready. It names the likeliest channel. */
export const findAlwaysHeld = (
  shared: ReadonlyArray<SharedChannel>,
  depth: Series,
): AlwaysHeld | undefined => {
  const suspects = shared
    .filter(({ prefetch, unacknowledged }) => prefetch > 0 && unacknowledged >= prefetch)
    .toSorted((a, b) => b.unacknowledged - a.unacknowledged)
    .flatMap((each) => alwaysHeldOn(each, depth) ?? [])
  return suspects.find(({ is_pinned }) => is_pinned) ?? suspects[0]
}

/** A busy pool nearly always holds one message, so that takes longer to mean anything. */
export const castsDoubt = ({ prefetch, seconds }: AlwaysHeld): boolean =>
  prefetch > 1 || seconds >= youngMs / 1000

/** At least so many of the queue's messages, which is most of those that are unacknowledged, are on this channel. */
export const Pile = Schema.Struct({ channel: Schema.String, count: Schema.Finite })

const minPileShare = 0.75

/** Whatever the other channels can't account for is on this one. `onAllChannels` counts their other queues too. */
export const findPile = (shared: ReadonlyArray<SharedChannel>, onAllChannels: number, inQueue: number) =>
  shared
    .map(({ channel, unacknowledged }) => ({
      channel,
      count: Math.min(unacknowledged, inQueue - (onAllChannels - unacknowledged)),
    }))
    .find(({ count }) => count > minPileShare * inQueue)
