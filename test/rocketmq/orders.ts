import { expect } from "vitest"
import { startApp } from "../support/app.ts"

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

export const appOn = async (cluster, rocketmq = {}, settings = {}) => {
  const app = await startApp({
    settings: {
      ...settings,
      rocketmq: { clusters: { main: cluster.settings }, cache_entries: 0, ...rocketmq },
    },
  })
  const call = (name, args, options) =>
    app.callTool(`rocketmq_${name}`, { cluster: "main", ...args }, options)
  const data = async (name, args) => {
    const result = await call(name, args)
    expect(result.structuredContent, result.content[0].text).toMatchObject({ partial: false, warnings: [] })
    return result.structuredContent.data
  }
  return { ...app, call, data }
}

export const billing = { topic: "orders", consumer_group: "billing" }
export const patiently = { timeout: 30_000, interval: 200 }
