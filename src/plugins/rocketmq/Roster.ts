import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { BoundedMap } from "../../lib/BoundedMap.ts"
import { Buckets } from "../../toolkit/core.ts"
import type { ClusterSettings } from "./settings.ts"

export const LastSeen = Schema.Record(Schema.String, Schema.Int)

const rememberedMs = Duration.toMillis(Duration.days(7))
const savedEveryMs = Duration.toMillis(Duration.hours(1))
const maxTopicsRemembered = 10_000

export type Roster = Effect.Success<ReturnType<typeof make>>

/**
 * The brokers that a cluster should have. A NameServer forgets a stopped broker at once, so without
 * this its queues would drop out of every total unnoticed.
 */
export const make = Effect.fnUntraced(function* (cluster: string, settings: ClusterSettings) {
  const buckets = Option.getOrUndefined(yield* Effect.serviceOption(Buckets))
  const saved = buckets && (yield* buckets.open("rocketmq_brokers", LastSeen))
  // Another cluster may later be given the same name.
  const key = JSON.stringify([cluster, settings.nameservers, settings.broker_cluster])
  const lastSeen = new Map(Object.entries((saved && (yield* saved.get(key)))?.value ?? {}))
  /** For each topic, the brokers that were last seen running without it. */
  const seenWithout = new BoundedMap<string, ReadonlySet<string>>(maxTopicsRemembered)
  /** Topics whose messages showed no sign of a broker that stopped before the first look. */
  const withoutUnlisted = new BoundedMap<string, true>(maxTopicsRemembered)

  return {
    withoutUnlisted,

    /** Only a configured list rules out a broker that stopped before the first look. */
    isComplete: settings.brokers !== undefined,

    /** With `broker_cluster`, a broker that a client names may be another cluster's. */
    learnsFromClients: settings.brokers === undefined && settings.broker_cluster === undefined,

    hasLocated: (topic: string) => seenWithout.get(topic) !== undefined,

    /** Records brokers that are known to exist, and returns every broker that is expected. */
    expected: Effect.fnUntraced(function* (registered: ReadonlyArray<string>) {
      if (settings.brokers !== undefined) return [...new Set([...settings.brokers, ...registered])]
      const now = yield* Clock.currentTimeMillis
      const dueForSaving = registered.filter((name) => now - (lastSeen.get(name) ?? -Infinity) > savedEveryMs)
      for (const name of dueForSaving) lastSeen.set(name, now)
      for (const [name, time] of lastSeen) if (now - time > rememberedMs) lastSeen.delete(name)
      if (saved && dueForSaving.length > 0)
        yield* Effect.ignore(saved.put(key, Object.fromEntries(lastSeen)), { log: "Warn" })
      return [...lastSeen.keys()]
    }),

    wasSeenWithout: (topic: string, broker: string) => seenWithout.get(topic)?.has(broker) === true,

    /** Of the absent brokers, gives those that may hold the topic: all but the ones last seen without it. */
    mayHold: (topic: string, absent: ReadonlyArray<string>, presentWithoutIt: ReadonlyArray<string>) => {
      const ruledOut = absent.filter((name) => seenWithout.get(topic)?.has(name))
      seenWithout.set(topic, new Set([...ruledOut, ...presentWithoutIt]))
      return absent.filter((name) => !ruledOut.includes(name))
    },
  }
})
