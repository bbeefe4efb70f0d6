import { readFileSync } from "node:fs"
import { join } from "node:path"
import { jetstreamManager } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { expect, vi } from "vitest"
import { temporaryFolder } from "../../scripts/support/cleanup.ts"
import { startService } from "../support/process.ts"

export const eventually = (check, timeout = 20_000) => vi.waitFor(check, { timeout, interval: 50 })

export const ok = async (replica, name, args, options) => {
  const result = await replica.callTool(name, args, options)
  expect(result.isError, result.content[0].text).toBeFalsy()
  return result.structuredContent
}

/** Two service processes on one store. Only the first to start makes a key, and saves it in its own folder. */
export const startReplicas = async (url) => {
  const folders = [temporaryFolder("replica"), temporaryFolder("replica")]
  const args = ["--store", url]
  const first = await startService(folders[0], { args })
  const secret = readFileSync(join(folders[0], "admin.key"), "utf8").trim()
  const startAnother = () => startService(folders[1], { args, secret })
  return { replicas: [first, await startAnother()], folders, startAnother }
}

export const listStreams = async (url) => {
  const connection = await connect({ servers: url.split(",") })
  try {
    return await (await jetstreamManager(connection)).streams.list().next()
  } finally {
    await connection.close()
  }
}
