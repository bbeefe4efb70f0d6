import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Caller } from "../../../toolkit/Caller.ts"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import { youngMs } from "../../../toolkit/Flow.ts"
import { LagSources } from "../../../toolkit/Lag.ts"
import { Shutdown } from "../../../toolkit/Shutdown.ts"
import { consumerFor, streamFor } from "../confinement/streams.ts"
import { Nats } from "../Nats.ts"
import { storedMessage } from "../storedMessages.ts"
import { describeStream, type Stream } from "../streamTools.ts"
import { overlaps } from "../subjects.ts"
import {
  backlogChange,
  isAway,
  isOvertaken,
  isUnattended,
  leftNothingBehind,
  minStallMs,
  stallMs,
} from "./activity.ts"
import { countAdvisories } from "./advisories.ts"
import type { Progress, Seen, Target } from "./evidence.ts"
import { takesEverySequence, wantsOnlyNewest } from "./loss.ts"
import { backlogOf, msSince, type Position, positionOf, readOldest } from "./position.ts"
import { flowOf, lagDiagnosis } from "./report.ts"
import { type Look, lossOf, progressOf } from "./summaries.ts"

const { observe, present, absenceOf } = Diagnosis

const stepMs = 500
/** 1.5 seconds, and 4.5 more if that leaves a doubt. */
const stepsOfWatches = [3, 9]

const matchFilters = Effect.fnUntraced(function* (
  stream: typeof Stream.Type,
  { pending, filters }: Position,
) {
  // A pending message already proves that a filter matches.
  const firstMatches = yield* Effect.forEach(
    pending > 0 ? [] : filters,
    (filter) => storedMessage(stream.name, { seq: 1, next_by_subj: filter }),
    { concurrency: 8 },
  )
  return {
    // A stream that copies others holds subjects beyond its own.
    overlaps_stream_subjects:
      stream.sources.length > 0 ||
      filters.some((filter) => stream.subjects.some((subject) => overlaps(filter, subject))),
    matches_stored_message: pending > 0 || firstMatches.some((message) => message !== null),
  }
})

const takeLook = Effect.fnUntraced(function* (caller: Caller, target: Target) {
  const stream = yield* streamFor(caller, target.stream)
  const consumer = yield* positionOf(yield* consumerFor(caller, stream, target.consumer))
  const observedOldest = yield* observe(
    readOldest(target.stream, consumer),
    "The oldest unfinished message.",
    absenceOf,
  )
  const oldest = observedOldest.status === "present" ? observedOldest.data : undefined
  return { stream, consumer, oldest, observedOldest }
})

type ObservedLook = Effect.Success<ReturnType<typeof takeLook>>

const seenAt = (look: Look, earlier?: Position, progress?: Progress): Seen => ({
  consumer: look.consumer,
  stream: describeStream(look.stream),
  loss: lossOf(look, earlier),
  ...(look.oldest && { oldest: look.oldest }),
  ...(progress && { progress }),
})

/** A consumer that is busy with nothing waiting is watched too, since it may be dropping what it gets. */
const needsWatch = ({ stream, consumer }: Look) => {
  if (consumer.paused) return false
  if (consumer.delivered_seq > stream.state.last_seq) return true
  if (backlogOf(consumer) > 0) return !isUnattended(consumer)
  return msSince(consumer, consumer.last_delivered_at) < youngMs
}

/** Whether the history tells what a watch would. It doesn't see repeats, held messages or all loss under a filter. */
const isAnswered = (seen: Seen, now: number) => {
  const { consumer, loss, history } = seen
  if (consumer.redelivered > 0 || consumer.delivered_seq > seen.stream.last_seq) return false
  const course = Diagnosis.courseOf(history, flowOf(seen), now)
  if (course === "pausing" || course === "stopped") return isAway(consumer)
  return (course === "slow" || course === "rewound") && loss.takes_every_sequence && !isOvertaken(seen)
}

/** Whether a longer watch would tell nothing new. */
const isClear = (seen: Seen, progress: Progress) => {
  if (progress.repeats > 0) return false
  if (backlogOf(seen.consumer) === 0 || leftNothingBehind(seen)) return true
  if (stallMs(seen) >= 3 * minStallMs) return true
  const isFresh = (seen.oldest?.age_ms ?? Infinity) < stepMs
  const isDraining = backlogChange(seen) < -progress.finished / 2
  return progress.ack_floor_moved && seen.consumer.redelivered === 0 && (isFresh || isDraining)
}

/** Under a filter the counters don't show holes, so one waiting message is followed in their place. */
const isOldestRemoved = (look: Look) => {
  const seq = look.oldest?.seq ?? null
  if (seq === null || takesEverySequence(look) || wantsOnlyNewest(look)) return Effect.succeed(false)
  return Effect.map(storedMessage(look.stream.config.name, { seq }), (message) => message === null)
}

const watch = Effect.fnUntraced(function* (caller: Caller, target: Target, first: ObservedLook) {
  const advisories = yield* countAdvisories(target)
  const positions = [first.consumer]
  let outcome = { last: first, seen: seenAt(first) }
  for (const steps of stepsOfWatches) {
    for (let step = 1; step < steps; step++) {
      yield* Effect.sleep(stepMs)
      positions.push(yield* positionOf(yield* consumerFor(caller, first.stream, target.consumer)))
    }
    // Asked before the consumer is read, so that a message which a work queue finishes in between can't look lost.
    const oldestRemoved = yield* Effect.delay(isOldestRemoved(first), stepMs)
    const last = yield* takeLook(caller, target)
    positions.push(last.consumer)
    // The counters of a consumer that was made again or reset can't be compared.
    if (
      last.consumer.created_at !== first.consumer.created_at ||
      last.consumer.deliveries < first.consumer.deliveries
    )
      return { last, seen: seenAt(last) }
    const progress = progressOf(first, last, positions, advisories(), oldestRemoved)
    outcome = { last, seen: seenAt(last, first.consumer, progress) }
    if (isClear(outcome.seen, progress)) break
  }
  return outcome
}, Effect.scoped)

/** Fails only if the stream or the consumer can't be read. Any other source that fails is recorded as absent. */
export const gather = Effect.fnUntraced(function* (caller: Caller, target: Target) {
  const { name: cluster, clusterArgument } = yield* Nats
  const first = yield* takeLook(caller, target)
  // The look has shown that the caller may read this consumer.
  const recall = (yield* LagSources).recall("nats", {
    cluster,
    source: target.stream,
    name: target.consumer,
  })
  const history = yield* recall
  const isKnown = history && isAnswered({ ...seenAt(first), history }, yield* Clock.currentTimeMillis)
  const watched =
    needsWatch(first) && !isKnown
      ? yield* Diagnosis.unlessStopping(
          observe(watch(caller, target, first), "", absenceOf),
          (yield* Shutdown).await,
        )
      : undefined
  const { last, seen } = watched?.status === "present" ? watched.data : { last: first, seen: seenAt(first) }
  const { consumer, stream, loss, progress } = seen
  const observations = {
    consumer: present(
      consumer,
      `${consumer.pending} pending, ${consumer.ack_pending} awaiting an ack, ${consumer.redelivered} redelivered.`,
    ),
    stream: present(
      { ...stream, ...clusterArgument },
      `${stream.messages} messages, sequences ${stream.first_seq} to ${stream.last_seq}.`,
    ),
    loss: present(loss, "The consumer's position against what the stream still holds."),
    oldest: last.observedOldest,
    ...(consumer.filters.length > 0 && {
      filter: yield* observe(
        matchFilters(stream, consumer),
        "The filter against the stream's subjects and messages.",
        absenceOf,
      ),
    }),
    ...(progress && { progress: present(progress, `What changed in ${progress.seconds} seconds.`) }),
    ...(watched && watched.status !== "present" && { progress: watched }),
    ...Diagnosis.observeHistory(watched ? yield* recall : history),
  }
  const time = yield* Clock.currentTimeMillis
  return { ...lagDiagnosis.takeSnapshot(observations, [target.stream, target.consumer], time), target }
})
