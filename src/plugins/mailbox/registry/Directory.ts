import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
// The stored agents, and a copy in memory that follows every writer's changes.
import { skeletonOf } from "../../../lib/lookAlike.ts"
import { Buckets } from "../../../toolkit/core.ts"
import { type MailboxError, mailboxError, unavailable } from "../MailboxError.ts"
import { mailboxSettings } from "../settings.ts"
import { Agent, identityOf, isLive } from "./Agent.ts"
import { type Profile, profileOf } from "./profile.ts"
import { makeRanker } from "./ranker.ts"

export interface Listing {
  readonly name: string
  readonly agent: Agent
  readonly profile: Profile
}

const maxAttempts = 100

type Index = Map<string, Set<string>>

const addTo = (index: Index, key: string, name: string) =>
  index.set(key, (index.get(key) ?? new Set<string>()).add(name))

const removeFrom = (index: Index, key: string, name: string) => {
  index.get(key)?.delete(name)
  if (index.get(key)?.size === 0) index.delete(key)
}

const make = Effect.fnUntraced(function* (embeddingModel: string | undefined) {
  const timeoutMs = (yield* mailboxSettings.read).presence_timeout_seconds * 1000
  const bucket = yield* (yield* Buckets).open("agents", Agent)
  const ranker = yield* makeRanker(embeddingModel)
  const listings = new Map<string, Listing>()
  const byIdentity = new Map<string, Set<string>>()
  const bySkeleton = new Map<string, Set<string>>()
  const lock = yield* Semaphore.make(1)
  const cutoff = Effect.clockWith((clock) => Effect.sync(() => clock.currentTimeMillisUnsafe() - timeoutMs))
  let revision = 0

  const apply = (name: string, agent: Agent | undefined) => {
    const before = listings.get(name)
    if (before !== undefined) {
      removeFrom(byIdentity, identityOf(before.agent.owner, before.agent.label), name)
      removeFrom(bySkeleton, skeletonOf(name), name)
    }
    if (agent === undefined) {
      if (listings.delete(name)) ranker.update(name, undefined)
      return
    }
    const profile = profileOf(name, agent)
    listings.set(name, { name, agent, profile })
    addTo(byIdentity, identityOf(agent.owner, agent.label), name)
    addTo(bySkeleton, skeletonOf(name), name)
    if (profile.text !== before?.profile.text) ranker.update(name, profile.text)
  }

  const refresh = Effect.suspend(() => bucket.changesAfter(revision)).pipe(
    Effect.map((changes) => {
      const kept = new Set(changes.entries.map((entry) => entry.key))
      const removed = changes.removed ?? [...listings.keys()].filter((name) => !kept.has(name))
      for (const { key, value } of changes.entries) apply(key, value)
      for (const name of removed) apply(name, undefined)
      revision = changes.revision
    }),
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
    /** It holds expired agents until they are swept. */
    listings: listings as ReadonlyMap<string, Listing>,
    registeredBy: (key: string, label: string): Iterable<string> =>
      byIdentity.get(identityOf(key, label)) ?? [],
    /** The agents whose names look like this one, itself included. */
    lookAlikes: (name: string): Array<Listing> =>
      [...(bySkeleton.get(skeletonOf(name)) ?? [])].flatMap((each) => listings.get(each) ?? []),
    rank: ranker.rank,
    /** Activity at or before this time is too old to keep an agent registered. */
    cutoff,
    change,
    sweep: Effect.gen(function* () {
      yield* refresh
      const since = yield* cutoff
      const expired = [...listings.values()].filter(({ agent }) => !isLive(agent, since))
      yield* Effect.forEach(expired, ({ name }) => change(name, Effect.succeed), {
        concurrency: 32,
        discard: true,
      })
      yield* refresh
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
