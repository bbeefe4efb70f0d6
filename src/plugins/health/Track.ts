// What is remembered of one consumer between samples. It has a fixed size, however long the consumer is watched.
import * as Schema from "effect/Schema"
import { youngMs } from "../../toolkit/Flow.ts"
import type { Measurement } from "../../toolkit/Lag.ts"

const Count = Schema.Finite
const Known = Schema.NullOr(Schema.Finite)

/** A moment from which a trend is measured, with the track's totals at that moment. */
const Anchor = Schema.Struct({ at: Count, backlog: Count, finished: Count, lost: Count })
type Anchor = typeof Anchor.Type

/** Times are milliseconds since 1970. */
export const Track = Schema.Struct({
  firstSampledAt: Count,
  sampledAt: Count,

  // The last measurement. The two counters keep their last known values.
  backlog: Count,
  oldestAgeMs: Known,
  progressCounter: Known,
  lossCounter: Known,
  counterId: Schema.NullOr(Schema.String),
  clients: Known,
  inFlight: Known,
  graceMs: Count,
  mayWait: Schema.Boolean,
  stoppedBecause: Schema.NullOr(Schema.String),
  isUnproven: Schema.Boolean,

  // Totals since the first sample. Unlike a broker's counters, they never fall.
  finished: Count,
  lost: Count,

  finishedAt: Known,
  arrivedAt: Known,
  /** When it last had a client, or its broker counted progress. */
  attendedAt: Schema.optional(Count),
  rewoundAt: Known,
  /** Since when a backlog has stood without the consumer catching up. */
  behindSince: Known,
  /** The latest run of losses. `count` covers only what was watched. */
  loss: Schema.NullOr(Schema.Struct({ since: Count, lastAt: Count, count: Count })),

  /** The last two times for which messages waited before the consumer went on, in milliseconds. */
  pauses: Schema.Array(Count),
  /** How long it has been seen to work since the last of those. */
  steadyMs: Count,
  /** The trend is measured from the first. The second takes its place once it is old enough. */
  anchors: Schema.Array(Anchor),
})
export type Track = typeof Track.Type

const defaultGraceMs = 10_000
/** The longest wait for a second look. */
export const maxWatchMs = 6000
const trendWindowMs = 60_000
/** Losses further apart than this are separate runs, and a run is forgotten this long after it ends. */
export const lossMemoryMs = 15 * 60_000

const agoOrNull = (at: number, agoMs: number | undefined) => (agoMs === undefined ? null : at - agoMs)

const riseOf = (before: number | null, now: number | null) =>
  before === null || now === null ? 0 : Math.max(0, now - before)

/** When the oldest waiting message arrived, as far as that is known. */
export const waitingSince = ({ sampledAt, oldestAgeMs, behindSince }: Track): number =>
  oldestAgeMs === null ? (behindSince ?? sampledAt) : sampledAt - oldestAgeMs

/** Since when messages have waited with none being finished. */
export const stalledSince = (track: Track): number =>
  Math.max(waitingSince(track), track.finishedAt ?? 0, track.rewoundAt ?? 0)

/** How long the consumer usually pauses. One long pause may have been an outage, so that takes two. */
export const usualPauseMs = ({ pauses }: Track): number => {
  const short = pauses.filter((pause) => pause < youngMs)
  return Math.max(0, ...short, pauses.length === 2 ? Math.min(...pauses) : 0)
}

/** For how long it may finish nothing, going by its broker and its own past. */
export const expectedStallMs = (track: Track): number => Math.max(track.graceMs, 1.5 * usualPauseMs(track))

const figuresOf = (measured: Measurement, at: number) => ({
  sampledAt: at,
  backlog: measured.backlog,
  oldestAgeMs: measured.backlog === 0 ? 0 : measured.oldestAgeMs,
  counterId: measured.counterId ?? null,
  clients: measured.clients ?? null,
  inFlight: measured.inFlight ?? null,
  graceMs: Math.max(defaultGraceMs, measured.graceMs ?? 0),
  mayWait: measured.mayWait ?? false,
  stoppedBecause: measured.stoppedBecause ?? null,
  isUnproven: measured.isUnproven ?? false,
})

export const startTrack = (measured: Measurement, at: number): Track => {
  const lostAt = agoOrNull(at, measured.lostAgoMs)
  const isBehind = measured.backlog > 0
  return {
    ...figuresOf(measured, at),
    firstSampledAt: at,
    progressCounter: measured.progress,
    lossCounter: measured.lost,
    finished: 0,
    lost: 0,
    finishedAt: agoOrNull(at, measured.finishedAgoMs),
    arrivedAt: agoOrNull(at, measured.arrivedAgoMs),
    attendedAt: measured.clients || measured.progress ? at : undefined,
    rewoundAt: null,
    behindSince: isBehind ? at - (measured.oldestAgeMs ?? 0) : null,
    loss: lostAt === null ? null : { since: lostAt, lastAt: lostAt, count: 0 },
    pauses: [],
    steadyMs: 0,
    anchors: isBehind ? [{ at, backlog: measured.backlog, finished: 0, lost: 0 }] : [],
  }
}

/** What happened between two samples. */
export interface Change {
  readonly arrived: number
  readonly finished: number
  readonly lost: number
  readonly isRewind: boolean
}

export const isComparable = ({ counterId }: Track, measured: Measurement): boolean =>
  counterId === (measured.counterId ?? null)

export const changeOf = (before: Track, measured: Measurement): Change => {
  const growth = measured.backlog - before.backlog
  const isSameCount = isComparable(before, measured)
  const lost = isSameCount ? riseOf(before.lossCounter, measured.lost) : 0
  if (!isSameCount || measured.progress === null || before.progressCounter === null)
    return {
      arrived: Math.max(0, growth + lost),
      finished: Math.max(0, -growth - lost),
      lost,
      isRewind: false,
    }
  const advance = measured.progress - before.progressCounter
  return {
    arrived: Math.max(0, growth + advance + lost),
    finished: Math.max(0, advance),
    lost,
    isRewind: advance < 0 && growth > 0,
  }
}

const nextLoss = ({ loss, sampledAt }: Track, { lost }: Change, { lostAgoMs }: Measurement, at: number) => {
  const lastAt = agoOrNull(at, lostAgoMs) ?? (lost > 0 ? at : null)
  if (lastAt === null) return loss
  if (loss === null || lastAt - loss.lastAt > lossMemoryMs)
    return { since: Math.min(lastAt, sampledAt), lastAt, count: lost }
  return { since: loss.since, lastAt: Math.max(loss.lastAt, lastAt), count: loss.count + lost }
}

/** For how long it is known to have finished nothing. Old messages alone don't show that: it may be slow. */
const knownStallMs = (track: Track) =>
  track.sampledAt - Math.max(stalledSince(track), track.finishedAt === null ? track.firstSampledAt : 0)

/** Learns a worker's pauses, and forgets them once it has worked steadily for longer. */
const nextRhythm = (
  before: Track,
  resumedAt: number | undefined,
  elapsedMs: number,
  hasCaughtUp: boolean,
) => {
  if (resumedAt === undefined) return { pauses: before.pauses, steadyMs: before.steadyMs }
  const stallMs = hasCaughtUp ? before.sampledAt - stalledSince(before) : knownStallMs(before)
  // A shorter wait is ordinary handling time.
  const hadPaused = before.backlog > 0 && stallMs >= minWatchMs(before)
  if (hadPaused)
    return { pauses: [...before.pauses.slice(-1), resumedAt - stalledSince(before)], steadyMs: 0 }
  // Samples that always come just after a visit see no pause, but they see no reader either.
  const wasAway = before.clients === 0 && !before.inFlight
  const steadyMs = before.steadyMs + (wasAway ? 0 : elapsedMs)
  return { pauses: before.pauses.filter((pause) => 5 * pause > steadyMs), steadyMs }
}

const slide = (anchors: ReadonlyArray<Anchor>, now: Anchor) => {
  const latest = anchors.at(-1)
  if (latest === undefined) return [now]
  return now.at - latest.at >= trendWindowMs ? [latest, now] : anchors
}

/** A listing may lack the age. While nothing leaves the backlog, its oldest message only gets older. */
const ageOf = (before: Track, change: Change, measured: Measurement, at: number) => {
  if (measured.backlog === 0) return 0
  const hasNoneLeft = change.finished + change.lost === 0 && measured.backlog >= before.backlog
  const isSameMessage = hasNoneLeft && before.backlog > 0 && !change.isRewind
  const aged =
    isSameMessage && before.oldestAgeMs !== null ? before.oldestAgeMs + at - before.sampledAt : null
  return measured.oldestAgeMs ?? aged
}

/** Without the age, finishing as many as had waited reads as catching up. But the oldest may be failing again and again. */
export const mayHideOldMessage = (before: Track, measured: Measurement): boolean =>
  measured.oldestAgeMs === null &&
  (before.oldestAgeMs ?? 0) >= before.graceMs &&
  changeOf(before, measured).finished >= before.backlog

const attendedAtOf = (before: Track, { clients, progress }: Measurement, at: number) =>
  clients || riseOf(before.progressCounter, progress) > 0 ? at : before.attendedAt

export const advanceTrack = (before: Track, measured: Measurement, at: number): Track => {
  const change = changeOf(before, measured)
  const oldestAgeMs = ageOf(before, change, measured, at)
  const oldestAt = at - (oldestAgeMs ?? 0)
  // Everything that waited at the last sample is gone.
  const hasCaughtUp =
    measured.backlog === 0 ||
    (oldestAgeMs === null ? change.finished >= before.backlog : oldestAt > before.sampledAt)
  const hintedAt = agoOrNull(at, measured.finishedAgoMs)
  // A count of losses may have started over, as one that is kept in memory does.
  const didLose = change.lost > 0 || (measured.lostAgoMs ?? Infinity) < at - before.sampledAt
  // A coarse age can make the same backlog look like a new one.
  const standsStill =
    measured.progress !== null && isComparable(before, measured) && measured.backlog >= before.backlog
  const didFinish = change.finished > 0 || (hasCaughtUp && before.backlog > 0 && !didLose && !standsStill)
  const finishedAt = hintedAt ?? (didFinish ? at : before.finishedAt)
  const totals = { finished: before.finished + change.finished, lost: before.lost + change.lost }
  // What built up during an outage says nothing about the consumer's speed.
  const wasStuck = knownStallMs(before) > expectedStallMs(before)
  const startsAfresh = hasCaughtUp || change.isRewind || (didFinish && wasStuck)
  // A listing without the age could only date the backlog from its own time.
  const standingSince =
    hasCaughtUp || before.behindSince === null
      ? null
      : Math.min(before.behindSince, before.oldestAgeMs === null && before.rewoundAt === null ? oldestAt : at)
  return {
    ...figuresOf(measured, at),
    ...totals,
    ...nextRhythm(before, didFinish ? (finishedAt ?? at) : undefined, at - before.sampledAt, hasCaughtUp),
    oldestAgeMs,
    firstSampledAt: before.firstSampledAt,
    progressCounter: measured.progress ?? before.progressCounter,
    lossCounter: measured.lost ?? before.lossCounter,
    finishedAt,
    arrivedAt: agoOrNull(at, measured.arrivedAgoMs) ?? (change.arrived > 0 ? at : before.arrivedAt),
    attendedAt: attendedAtOf(before, measured, at),
    rewoundAt: change.isRewind ? at : hasCaughtUp ? null : before.rewoundAt,
    behindSince: measured.backlog === 0 ? null : (standingSince ?? Math.max(oldestAt, before.sampledAt)),
    loss: nextLoss(before, change, measured, at),
    anchors:
      measured.backlog === 0
        ? []
        : slide(startsAfresh ? [] : before.anchors, { at, backlog: measured.backlog, ...totals }),
  }
}

/** After a long gap, nothing says when its changes happened. So they count, but are not taken for the present. */
export const resumeTrack = (before: Track, measured: Measurement, at: number): Track => {
  if (at - before.sampledAt <= 2 * youngMs) return advanceTrack(before, measured, at)
  const change = changeOf(before, measured)
  const fresh = startTrack(measured, at)
  const hasMoved = change.finished > 0 || change.isRewind
  const lost = before.lost + change.lost
  return {
    ...fresh,
    lost,
    anchors: fresh.anchors.map((anchor) => ({ ...anchor, lost })),
    finishedAt: fresh.finishedAt ?? (hasMoved ? null : before.finishedAt),
    attendedAt: attendedAtOf(before, measured, at),
    loss: fresh.loss ?? nextLoss(before, change, measured, before.sampledAt),
    pauses: before.pauses,
  }
}

/** The least time over which a trend, or the lack of progress, means anything. */
export const minWatchMs = ({ graceMs }: Track): number => Math.min(0.3 * graceMs, maxWatchMs)

export interface Window {
  readonly seconds: number
  readonly arrived: number
  readonly finished: number
  readonly growth: number
}

/** What happened to the standing backlog lately; undefined if it has not been watched for long enough. */
export const windowOf = (track: Track): Window | undefined => {
  const [anchor] = track.anchors
  if (anchor === undefined || track.sampledAt - anchor.at < minWatchMs(track)) return undefined
  const growth = track.backlog - anchor.backlog
  const finished = track.finished - anchor.finished
  const arrived = Math.max(0, growth + finished + track.lost - anchor.lost)
  return { seconds: (track.sampledAt - anchor.at) / 1000, arrived, finished, growth }
}
