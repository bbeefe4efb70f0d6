// Samples every cluster in the background, or follows the replica that does.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import { makePace, RequestPace } from "../../lib/requestPace.ts"
import { Settings, type StoreError } from "../../toolkit/core.ts"
import * as Jobs from "../../toolkit/Jobs.ts"
import { type Consumer, LagSources } from "../../toolkit/Lag.ts"
import { recollectionOf } from "./explain.ts"
import { sampleRound } from "./look.ts"
import { historySettings } from "./settings.ts"
import { type Archive, makeArchive } from "./store/Archive.ts"
import { competeForLease } from "./store/lease.ts"
import { keyOf, type Watch } from "./Watch.ts"
import { Watches } from "./Watches.ts"

const requestsPerSecond = 50
/** An idle consumer is measured in one round of this many. */
const idleRounds = 4
/** The first round waits at most this long, so that it doesn't compete with the start. */
const maxFirstDelayMs = 10_000

interface Sampling {
  readonly archive: Archive
  readonly intervalMs: number
  readonly maxSeries: number
  readonly isSampler: () => boolean
  readonly load: (watch: Watch) => Effect.Effect<void, StoreError>
}

const sampleForever = Effect.fnUntraced(function* (watch: Watch, sampling: Sampling) {
  const { archive, intervalMs, maxSeries, isSampler, load } = sampling
  const pace = makePace(requestsPerSecond)
  const options = {
    maxSeries,
    listingTimeoutMs: Infinity,
    budgetMs: 0.8 * intervalMs,
    idleMs: (idleRounds - 0.5) * intervalMs,
    // A source that doesn't pace its own requests is still asked gently.
    turn: makePace(requestsPerSecond),
    isWanted: () => true,
  }
  let isFull = false
  const save = (time: number) =>
    archive.save(watch, time).pipe(
      Effect.map(() => void (isFull = false)),
      Effect.catchTag("StoreFull", () => {
        const warning = isFull
          ? Effect.void
          : Effect.logWarning("the store is full, so the lag history has a gap")
        isFull = true
        return warning
      }),
    )
  while (true) {
    const startedAt = yield* Clock.currentTimeMillis
    yield* load(watch)
    if (isSampler()) {
      yield* Effect.provideService(sampleRound(watch, options), RequestPace, pace)
      if (isSampler()) yield* save(startedAt)
    }
    // Each round begins in a step of its own. A replica that follows reads each one soon after it is saved.
    const now = yield* Clock.currentTimeMillis
    const nextStepAt = (Math.floor(startedAt / intervalMs) + 1) * intervalMs + 5
    const pauseMs = isSampler() ? nextStepAt - now : intervalMs / 4
    yield* Effect.sleep(Math.min(Math.max(pauseMs, 0), intervalMs))
  }
})

const make = Effect.gen(function* () {
  const { interval_seconds, max_series } = yield* historySettings.read
  const intervalMs = interval_seconds * 1000
  const watches = yield* Watches
  const archive = yield* makeArchive(intervalMs)
  // A data folder has one service at a time.
  const isShared = (yield* Settings).store.url !== undefined
  const isSampler = isShared ? yield* competeForLease(intervalMs) : () => true
  const oneLoad = yield* Semaphore.make(1)
  const load = (watch: Watch) => oneLoad.withPermits(1)(archive.load(watch))
  const sampling = { archive, intervalMs, maxSeries: max_series, isSampler, load }

  const started = new WeakSet<Watch>()
  const startNew = Effect.gen(function* () {
    for (const watch of yield* watches.all) {
      if (started.has(watch)) continue
      started.add(watch)
      yield* Jobs.start(`sample the lag of ${watch.source.broker}`, sampleForever(watch, sampling))
    }
  })
  const firstDelay = Effect.sleep(Math.min(intervalMs, maxFirstDelayMs))
  yield* Effect.forkScoped(Effect.andThen(firstDelay, Jobs.repeat("find lag sources", intervalMs, startNew)))

  const watchOf = (broker: string, { cluster }: Consumer) =>
    Effect.map(watches.all, (all) =>
      all.find((each) => each.source.broker === broker && each.cluster === cluster),
    )

  yield* (yield* LagSources).registerHistory({
    recall: Effect.fnUntraced(function* (broker, consumer) {
      const watch = yield* watchOf(broker, consumer)
      const series = watch && watches.hasHistory(watch) ? watch.series.get(keyOf(consumer)) : undefined
      const track = series && watches.currentTrack(series)
      return track && recollectionOf(track)
    }),
    lastAttendedAt: Effect.fnUntraced(function* (broker, consumer) {
      const watch = yield* watchOf(broker, consumer)
      if (watch !== undefined && watch.status === undefined) yield* Effect.ignore(load(watch))
      return watch?.series.get(keyOf(consumer))?.track?.attendedAt
    }),
  })

  /** Brings in what is stored before the first round, and on a replica that follows. */
  const catchUp = (watch: Watch) => (isSampler() && started.has(watch) ? Effect.void : load(watch))
  return { read: archive.read, catchUp }
})

/** Undefined where there is no history: on `stdio`, or with `history.enabled = false`. */
export class History extends Context.Service<History, Effect.Success<typeof make> | undefined>()(
  "mqdesk/health/History",
) {
  static readonly layer = Layer.effect(History, make)
  static readonly layerNone = Layer.succeed(History, undefined)
}
