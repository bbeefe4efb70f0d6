// What a client that has logged in may publish and receive.
import type { Aedes, Client } from "aedes"
import * as Effect from "effect/Effect"
import { allows } from "../../../toolkit/Confinement.ts"
import type { Attempt } from "../CallGuard.ts"
import { topics } from "../namespace.ts"
import { filterProblem, matches, topicProblem } from "../topics.ts"
import type { Access } from "./access.ts"
import { grantsOf } from "./aedesAdapter.ts"
import { qosLevels, Rules } from "./Rules.ts"
import { Users } from "./Users.ts"

/** Installs the broker's topic checks. */
export const authorize = Effect.fnUntraced(function* (broker: Aedes, { loginOf }: Access["Service"]) {
  const rules = yield* Rules
  const users = yield* Users

  const permits = (client: Client, attempt: Attempt) => {
    const login = loginOf(client)
    if (login === undefined) return false
    if (login.caller !== undefined && !allows(topics, login.caller, attempt.topic)) return false
    return (login.user !== undefined && users.isSuperuser(login.user)) || rules.allow(login, attempt)
  }

  // MQTT 3.1.1 can't refuse one publish, so an error here closes the connection without an acknowledgement.
  broker.authorizePublish = (client, { topic, qos, retain }, done) => {
    const problem = topicProblem(topic)
    if (
      client === null ||
      problem !== undefined ||
      !permits(client, { action: "publish", topic, qos, retain })
    )
      return done(new Error(problem ?? "not authorized"))
    done(null)
  }

  const maySubscribe = (client: Client, { topic, qos }: { topic: string; qos: number }) =>
    filterProblem(topic) === undefined && permits(client, { action: "subscribe", topic, qos })
  broker.authorizeSubscribe = (client, subscription, done) =>
    done(null, maySubscribe(client, subscription) ? subscription : null)

  // Each delivery is checked too: a wildcard may span a denied topic, and a rule may be newer than the subscription.
  broker.authorizeForward = (client, packet) => {
    const { topic } = packet
    const allowedAt = (qos: number) => permits(client, { action: "subscribe", topic, qos })
    const deliveredBy = ([filter, { qos }]: [string, { qos: number }]) =>
      matches(filter, topic) && allowedAt(qos) && permits(client, { action: "subscribe", topic: filter, qos })
    const allowed =
      (!rules.deniesFilters() && qosLevels.every(allowedAt)) ||
      Object.entries(grantsOf(client)).some(deliveredBy)
    return allowed ? packet : null
  }
})
