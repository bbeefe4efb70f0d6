// The stored agents, and a copy in memory that follows every writer's changes.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import { Buckets } from "../../../toolkit/core.ts"
import { forEachInTurns } from "../lists.ts"
import { type MailboxError, mailboxError, unavailable } from "../MailboxError.ts"
import { mailboxSettings } from "../settings.ts"
import { Agent, isLive } from "./Agent.ts"
import { makeListings } from "./listings.ts"
import { makeRanker } from "./ranker.ts"

const maxAttempts = 100
const appliedPerTurn = 50

const make = Effect.fnUntraced(function* (embeddingModel: string | undefined) {
  const timeoutMs = (yield* mailboxSettings.read).presence_timeout_seconds * 1000
  const bucket = yield* (yield* Buckets).open("agents", Agent)
  const ranker = yield* makeRanker(embeddingModel)
  const { apply, ...index } = makeListings(ranker.update)
  const { listings } = index
  const lock = yield* Semaphore.make(1)
  const cutoff = Effect.clockWith((clock) => Effect.sync(() => clock.currentTimeMillisUnsafe() - timeoutMs))
  let revision = 0

  const refresh = Effect.suspend(() => bucket.changesAfter(revision)).pipe(
    Effect.flatMap(
      Effect.fnUntraced(function* (changes) {
        const kept = new Set(changes.entries.map((entry) => entry.key))
        const removed = changes.removed ?? [...listings.keys()].filter((name) => !kept.has(name))
        yield* forEachInTurns(changes.entries, appliedPerTurn, ({ key, value }) => apply(key, value))
        yield* forEachInTurns(removed, appliedPerTurn, (name) => apply(name, undefined))
        revision = changes.revision
      }),
    ),
    Effect.mapError(unavailable),
    lock.withPermits(1),
  )

  /**
   * Replaces an agent by compare-and-set, and gives the one that was there. `decide` sees an expired agent
   * as undefined. If it returns undefined or an expired agent, the entry is removed.
   */
  const change = Effect.fnUntraced(function* (
    name: string,
    decide: (current: Agent | undefined) => Effect.Effect<Agent | undefined, MailboxError>,
  ) {
    for (let attempt = 0; attempt < maxAttempts; attempt++) {
      const entry = yield* Effect.mapError(bucket.get(name), unavailable)
      const since = yield* cutoff
      const current = entry && isLive(entry.value, since) ? entry.value : undefined
      const next = yield* decide(current)
      if (next === entry?.value) return current
      const expected = entry?.revision ?? 0
      const store = (agent: Agent) =>
        entry ? bucket.update(name, agent, expected) : bucket.create(name, agent)
      const write = next && isLive(next, since) ? store(next) : bucket.remove(name, expected)
      if (yield* Effect.mapError(write, unavailable)) return current
    }
    return yield* mailboxError("busy", "other calls keep changing this agent", "Retry shortly.")
  })

  return {
    /** Brings `listings`, `registeredBy` and `rank` up to date. It reads only what has changed. */
    refresh,
    ...index,
    rank: ranker.rank,
    /** Activity at or before this time is too old to keep an agent registered. */
    cutoff,
    change,
    /** Removes up to this many expired agents, and says whether there were any. */
    sweep: Effect.fnUntraced(function* (max = Infinity) {
      yield* refresh
      const since = yield* cutoff
      const expired = [
        ...listings
          .values()
          .filter(({ agent }) => !isLive(agent, since))
          .take(max),
      ]
      yield* Effect.forEach(expired, ({ name }) => change(name, Effect.succeed), {
        concurrency: 32,
        discard: true,
      })
      yield* refresh
      return expired.length > 0
    }),
  }
})

export class Directory extends Context.Service<Directory, Effect.Success<ReturnType<typeof make>>>()(
  "mqdesk/mailbox/Directory",
) {
  static readonly layer = Layer.effect(
    Directory,
    Effect.flatMap(mailboxSettings.read, ({ embedding_model }) => make(embedding_model)),
  )
  /** For commands, which never search and shouldn't load a model. */
  static readonly layerWithoutModel = Layer.effect(Directory, make(undefined))
}
