// Finds out what a broker offers over MQTT alone, and serves just those routes.
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { RestApi } from "../../../toolkit/rest/RestApi.ts"
import type { Route } from "../../../toolkit/rest/Route.ts"
import type { MqttBroker } from "../MqttBroker.ts"
import { isAdministrator } from "./dynamicSecurity.ts"
import { type Link, withConnection } from "./Link.ts"
import { retainedRoutes } from "./retainedRoutes.ts"
import { ruleRoutes } from "./ruleRoutes.ts"
import { metricRoutes, readVersion, statusRoute } from "./sysRoutes.ts"
import { userRoutes } from "./userRoutes.ts"

const maxStartDelay = "1 second"
const secondsBetweenProbes = 30

interface Capabilities {
  readonly retained: boolean
  readonly sys: boolean
  readonly security: boolean
}

const probe = (link: Link) =>
  withConnection(
    link,
    Effect.fnUntraced(function* (connection) {
      const retained = connection.client.serverProperties?.retainAvailable !== false
      const version = yield* readVersion(connection)
      // Another make of broker might pass the command on to subscribers.
      const mayBeMosquitto = version?.startsWith("mosquitto") ?? true
      const security =
        link.username !== undefined &&
        mayBeMosquitto &&
        // Some brokers refuse by closing the connection.
        (yield* Effect.orElseSucceed(isAdministrator(connection, link.username), () => false))
      return { retained, sys: version !== undefined, security } satisfies Capabilities
    }),
  )

export const serveRoutes = Effect.fnUntraced(function* (link: Link) {
  const restApi = yield* RestApi
  const scope = yield* Effect.scope
  // An edit of users or rules reads before it writes.
  const editLock = yield* Semaphore.make(1)
  let capabilities: Capabilities = { retained: false, sys: false, security: false }

  const routes: Record<keyof Capabilities, ReadonlyArray<Route<MqttBroker>>> = {
    retained: retainedRoutes(link, () => capabilities.sys),
    sys: metricRoutes(link),
    security: [...userRoutes(link, editLock), ...ruleRoutes(link, editLock)],
  }
  const served = new Map<keyof Capabilities, Scope.Closeable>()

  const updateRoutes = Effect.fnUntraced(function* (found: Capabilities) {
    capabilities = found
    for (const part of ["retained", "sys", "security"] as const) {
      const current = served.get(part)
      if (found[part] && current === undefined) {
        const partScope = yield* Scope.fork(scope)
        served.set(part, partScope)
        yield* Scope.provide(restApi.serve(routes[part]), partScope)
      } else if (!found[part] && current !== undefined) {
        served.delete(part)
        yield* Scope.close(current, Exit.void)
      }
    }
  })

  const probed = yield* Deferred.make<void>()
  // Through an outage the routes stay, since their errors say more than a missing tool would.
  const probeForever = Effect.gen(function* () {
    for (let failures = 0; ;) {
      const reached = yield* Effect.isSuccess(Effect.flatMap(probe(link), updateRoutes))
      failures = reached ? 0 : failures + 1
      yield* Deferred.succeed(probed, undefined)
      yield* Effect.sleep(
        Duration.seconds(reached ? secondsBetweenProbes : Math.min(failures, secondsBetweenProbes)),
      )
    }
  })

  yield* restApi.serve([statusRoute(link)])
  // Probes belong to no call, so each would be a trace of its partScope.
  yield* Jobs.start("probe the MQTT broker", Effect.withTracerEnabled(probeForever, false))
  yield* Effect.timeoutOption(Deferred.await(probed), maxStartDelay)
})
