import { expect } from "vitest"
import { startApp } from "../support/app.ts"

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
