import { startRocketMq } from "../../scripts/brokers/rocketmq/cluster.ts"

/** `orders` has 2 queues on each master with 10 messages each; `billing` is offline and 7 + 10 + 5 + 8 behind. */
export const stageOrders = async (cluster) => {
  await Promise.all([cluster.createTopic("orders", { queues: 2 }), cluster.createGroup("billing")])
  const positions = [
    ["broker-a", 0, 3],
    ["broker-a", 1, 0],
    ["broker-b", 0, 5],
    ["broker-b", 1, 2],
  ]
  for (const [broker, queueId, offset] of positions) {
    await cluster.send("orders", 10, { broker, queueId })
    await cluster.commit("billing", "orders", broker, queueId, offset)
  }
}

const variants = {
  "5.x": {},
  "4.9": { version: "4.9" },
  "5.x with ACL and TLS": { acl: true, tls: true },
}

export const start = async (variant) => {
  const cluster = await startRocketMq(variants[variant])
  await stageOrders(cluster)
  return cluster
}
