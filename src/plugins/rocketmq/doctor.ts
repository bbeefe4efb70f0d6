import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { all, failed, fromFindings, passed } from "../../toolkit/Check.ts"
import { Settings } from "../../toolkit/core.ts"
import { type AdminSession, AdminSessions, type Endpoint } from "./AdminSession.ts"
import { layer } from "./remoting/layer.ts"
import { type ClusterSettings, rocketMqSettings } from "./settings.ts"

const checkBroker = (subject: string, session: AdminSession, broker: Endpoint) => {
  const name = `${subject} ${broker.brokerName}/${broker.brokerId}`
  const fix = `Check that it runs, that ${broker.address} (its brokerIP1) is reachable from here, and the cluster's login.`
  return Effect.match(session.runtime(broker), {
    onSuccess: (runtime) =>
      passed(name, `${runtime.brokerVersionDesc ?? "a broker"} answers at ${broker.address}`),
    onFailure: ({ message }) => failed(name, message, fix),
  })
}

const checkCluster = (settings: Settings["Service"], name: string, cluster: ClusterSettings) => {
  const subject = `rocketmq ${name}`
  const table = `rocketmq.clusters.${name}`
  // Only this cluster is configured, so that another cluster's bad file doesn't fail this one.
  const onlyThisCluster = {
    ...settings,
    rocketmq: { ...rocketMqSettings.from(settings), clusters: { [name]: cluster } },
  }
  const probe = Effect.gen(function* () {
    const session = yield* (yield* AdminSessions).open(name)
    const sets = yield* session.brokers
    const absent = (cluster.brokers ?? []).filter((wanted) => !sets.some((set) => set.brokerName === wanted))
    return [
      sets.length === 0
        ? failed(subject, "no broker is registered", `Start one, or check ${table}.broker_cluster.`)
        : passed(subject, `the NameServer knows ${sets.map((set) => set.brokerName).join(", ")}`),
      ...absent.map((broker) =>
        failed(`${subject} ${broker}`, "not registered", `Start it, or take it out of ${table}.brokers.`),
      ),
      ...(yield* Effect.forEach(
        sets.flatMap((set) => set.members),
        (broker) => checkBroker(subject, session, broker),
        { concurrency: "unbounded" },
      )),
    ]
  })
  return fromFindings(
    subject,
    `Check that a NameServer runs at ${cluster.nameservers}, and [${table}].`,
    Effect.provide(Effect.scoped(probe), Layer.provide(layer, Layer.succeed(Settings, onlyThisCluster))),
  )
}

export const checkClusters = Effect.flatMap(Settings, (settings) =>
  all(
    Object.entries(rocketMqSettings.from(settings).clusters).map(([name, cluster]) =>
      checkCluster(settings, name, cluster),
    ),
  ),
)
