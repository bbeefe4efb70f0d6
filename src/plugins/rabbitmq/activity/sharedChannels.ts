// RabbitMQ counts by channel, so a stuck consumer hides behind others on its channel. What gives it away is the
// queue's depth, which never falls below the prefetch that it sits on.
import * as Schema from "effect/Schema"
import { minStallSeconds } from "./Activity.ts"
import { type Series, stepSeconds } from "./Timeline.ts"

/** A channel with several consumers, of this queue or others. */
export interface SharedChannel {
  readonly channel: string
  /** The least prefetch limit among its consumers of this queue. */
  readonly prefetch: number
  /** From all its queues. */
  readonly unacknowledged: number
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

const alwaysHeldOn = ({ channel, prefetch }: SharedChannel, depth: Series): AlwaysHeld | undefined => {
  const samples = depth.slice(depth.findLastIndex((each) => each < prefetch) + 1)
  if (samples.length < minSamples) return undefined
  const count = Math.min(...samples)
  const isResting = 2 * samples.filter((each) => each === count).length > samples.length
  return {
    channel,
    prefetch,
    count,
    seconds: (samples.length - 1) * stepSeconds,
    // One message at a time is also how a healthy caller that waits for each reply looks.
    is_pinned: isResting && prefetch > 1 && count % prefetch === 0,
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
