// An AdminSession over the remoting client.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { AdminError } from "../AdminError.ts"
import type { AdminSession, BrokerSet, Endpoint, Route } from "../AdminSession.ts"
import type { Page } from "./bodies.ts"
import type { Client } from "./Client.ts"
import { firstAtOrAfter } from "./firstAtOrAfter.ts"
import * as requests from "./requests.ts"

/** 5.2.0's ordinal. Earlier brokers give the offset nearest to a time, which may lie before it. */
const exactSearchRelease = 453
const mostPages = 200

/** 4.9 miscounts the bytes that it copies from its store into TLS, and never sends the rest of the frame. */
const explainCutReply = (error: AdminError) => {
  if (error.reason !== "timeout") return error
  const message = `${error.message} (over TLS, RocketMQ 4.9 can't send several matches; search by offset id instead)`
  return new AdminError({ reason: error.reason, source: error.source, message })
}

const keyPart = (arg: unknown) => (typeof arg === "bigint" ? String(arg) : arg)

/** Runs each distinct call once, in the session's Scope, so that no caller's interruption fails another. */
const sharedIn =
  (scope: Scope.Scope) =>
  <Args extends ReadonlyArray<unknown>, A>(load: (...args: Args) => Effect.Effect<A, AdminError>) => {
    const answers = new Map<string, Deferred.Deferred<A, AdminError>>()
    return (...args: Args) =>
      Effect.uninterruptibleMask((restore) => {
        const key = JSON.stringify(Array.from({ length: load.length }, (_, n) => keyPart(args[n])))
        const known = answers.get(key)
        if (known) return restore(Deferred.await(known))
        const answer = Deferred.makeUnsafe<A, AdminError>()
        answers.set(key, answer)
        return Effect.forkIn(load(...args), scope, { startImmediately: true }).pipe(
          Effect.flatMap((fiber) => {
            fiber.addObserver((exit) => Deferred.doneUnsafe(answer, exit))
            return restore(Deferred.await(answer))
          }),
        )
      })
  }

export function makeSession(
  { ask, askNameServer }: Client,
  brokerCluster: string | undefined,
  scope: Scope.Scope,
): AdminSession {
  const shared = sharedIn(scope)

  const inCluster = (sets: ReadonlyArray<BrokerSet>) =>
    sets.filter(({ cluster }) => brokerCluster === undefined || cluster === brokerCluster)

  const narrowRoute = (route: Route | undefined): Route | undefined => {
    const brokers = inCluster(route?.brokers ?? [])
    if (route === undefined || brokers.length === 0) return undefined
    return {
      brokers,
      queues: route.queues.filter((queue) => brokers.some((set) => set.brokerName === queue.brokerName)),
    }
  }

  const allPages = Effect.fnUntraced(function* <A>(
    broker: Endpoint,
    request: (from: number, version: string) => requests.Request<Page<A>>,
  ) {
    const table = new Map<string, A>()
    let version = ""
    for (let pages = 0; pages < mostPages; pages++) {
      const page = yield* ask(broker, request(table.size, version))
      // When the table has changed, the broker starts again from its first row.
      if (page.version !== version) table.clear()
      version = page.version
      for (const [name, row] of page.rows) table.set(name, row)
      if (table.size >= (page.total ?? 0)) return table
    }
    const source = broker.brokerName
    return yield* new AdminError({
      reason: "unavailable",
      source,
      message: `${source} did not finish a list in ${mostPages} pages; it may be changing too fast`,
    })
  })

  const messageAtPosition: AdminSession["messageAtPosition"] = (broker, topic, position) =>
    ask(broker, requests.messageAtPosition(topic, position))

  const messageAt: AdminSession["messageAt"] = Effect.fnUntraced(function* (broker, topic, queueId, offset) {
    const position = offset < 0n ? undefined : yield* ask(broker, requests.position(topic, queueId, offset))
    return position === undefined ? undefined : yield* messageAtPosition(broker, topic, position)
  })

  const storeTimeAt: AdminSession["storeTimeAt"] = shared((broker, topic, queueId, offset) =>
    Effect.map(messageAt(broker, topic, queueId, offset), (message) => message?.storeTime ?? null),
  )

  return {
    brokers: shared(() => Effect.map(askNameServer(requests.brokers), inCluster))(),
    route: shared((topic) => Effect.map(askNameServer(requests.route(topic)), narrowRoute)),
    topicConfigs: shared((broker) => allPages(broker, requests.topicConfigs)),
    groupConfigs: shared((broker) => allPages(broker, requests.groupConfigs)),
    topicStats: shared((broker, topic) => ask(broker, requests.topicStats(topic))),
    consumeStats: shared((broker: Endpoint, group: string, topic?: string) =>
      ask(broker, requests.consumeStats(group, topic)),
    ),
    freshConsumeStats: (broker, group, topic) => ask(broker, requests.consumeStats(group, topic)),
    committedOffsets: shared((broker) => ask(broker, requests.committedOffsets)),
    consumers: shared((broker, group) => ask(broker, requests.consumers(group))),
    groupsOfTopic: shared((broker, topic) => ask(broker, requests.groupsOfTopic(topic))),
    runningInfo: (broker, group, clientId) => ask(broker, requests.runningInfo(group, clientId)),
    runtime: shared((broker) => ask(broker, requests.runtime)),
    brokerConfig: (broker) => ask(broker, requests.brokerConfig),
    offsetAt: (broker, topic, queueId, time) =>
      Effect.flatMap(ask(broker, requests.offsetNear(topic, queueId, time)), ({ offset, release }) =>
        release >= exactSearchRelease
          ? Effect.succeed(offset)
          : firstAtOrAfter(time, offset, (at) => storeTimeAt(broker, topic, queueId, at)),
      ),
    storeTimeAt,
    messageAt,
    messageAtPosition,
    messagesByKey: (broker, topic, key, within) =>
      Effect.mapError(ask(broker, requests.messagesByKey(topic, key, within)), explainCutReply),
  }
}
