// The real brokers of a soak, and what they saw, read without going through the service.
import { setTimeout as sleep } from "node:timers/promises"
import { jetstreamManager } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { connectAsync } from "mqtt"
import { startMosquitto } from "../brokers/mosquitto/server.ts"
import { startNats } from "../brokers/nats/server.ts"
import { startRocketMq } from "../brokers/rocketmq/cluster.ts"
import { temporaryFolder } from "../support/cleanup.ts"

const subscriptionCount = "$SYS/broker/subscriptions/count"

export async function startBrokers() {
  const persistence = ["persistence true", `persistence_location ${temporaryFolder("soak-mqtt")}/`]
  const [mosquitto, nats, rocketmq] = await Promise.all([
    startMosquitto({ config: [...persistence, "max_queued_messages 0", "sys_interval 1"] }),
    startNats(),
    startRocketMq({ masters: 1 }),
  ])
  await rocketmq.createTopic("orders")
  await rocketmq.createGroup("billing")
  await rocketmq.send("orders", 40, { key: "order" })
  await rocketmq.commit("billing", "orders", "broker-a", 0, 2)

  // Its session outlives a restart, so it gets every message that Mosquitto accepted.
  const witness = await connectAsync(mosquitto.url, {
    clientId: "witness",
    clean: false,
    reconnectPeriod: 200,
  })
  const witnessed = new Set<string>()
  let mqttSubscriptions = Number.NaN
  witness.on("error", () => {})
  witness.on("message", (topic, payload) => {
    if (topic === subscriptionCount) mqttSubscriptions = Number(payload)
    else witnessed.add(String(payload))
  })
  await witness.subscribeAsync({ "soak/#": { qos: 1 }, [subscriptionCount]: { qos: 0 } })

  const peer = await connect({
    servers: nats.url,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 200,
    timeout: 2000,
  })
  peer.subscribe("echo", { callback: (error, message) => void (error ?? message.respond(message.data)) })
  const manager = await jetstreamManager(peer)
  await manager.streams.add({ name: "SOAK", subjects: ["soak.>"] })

  return {
    settings: { mqtt: { url: mosquitto.url }, rocketmq: { clusters: { main: rocketmq.settings } } },
    natsUrl: nats.url,
    restarts: [mosquitto, nats, ...rocketmq.brokers].map((broker) => async () => {
      await broker.stop()
      await sleep(1000)
      await broker.start()
    }),
    witnessed,
    /** The responder comes back from a restart at its own pace, and until then "no responders" is true. */
    isResponderUp: () =>
      peer.rtt().then(
        () => true,
        () => false,
      ),
    async streamed(): Promise<Set<string>> {
      const payloads = new Set<string>()
      const { state } = await manager.streams.info("SOAK")
      for (let seq = 1; seq <= state.last_seq; seq++) {
        const message = await manager.streams.getMessage("SOAK", { seq })
        if (message !== null) payloads.add(message.string())
      }
      return payloads
    },
    async subscriptions() {
      const { connections } = (await (await fetch(`${nats.monitorUrl}/connz`)).json()) as {
        connections: ReadonlyArray<{ subscriptions: number }>
      }
      return {
        "MQTT subscriptions": mqttSubscriptions,
        "NATS subscriptions": connections.reduce((sum, each) => sum + each.subscriptions, 0),
      }
    },
  }
}
