// Runs the brokers that test files share. Each starts when a worker first asks for it, and stops with the run.
import { once } from "node:events"
import { globSync } from "node:fs"
import { createServer } from "node:http"
import { basename, join } from "node:path"
import type { TestProject } from "vitest/node"
import { loopback } from "../../../scripts/support/ports.ts"

declare module "vitest" {
  interface ProvidedContext {
    sharedBrokersUrl: string
  }
}

const suffix = ".shared.ts"

export default async function setup(project: TestProject) {
  const files = globSync(join(import.meta.dirname, `../../**/*${suffix}`))
  const started = new Map()

  const start = async (name, variant) => {
    const file = files.find((each) => basename(each, suffix) === name)
    if (file === undefined) throw new Error(`No test folder has a file ${name}${suffix}`)
    return (await import(file)).start(variant)
  }

  const server = createServer(async ({ url }, response) => {
    const [name, variant] = url.slice(1).split("/").map(decodeURIComponent)
    if (!started.has(url)) started.set(url, start(name, variant))
    try {
      response.end(JSON.stringify(await started.get(url)))
    } catch (error) {
      response.writeHead(500).end(String(error))
    }
  })
  await once(server.listen(0, loopback), "listening")
  project.provide("sharedBrokersUrl", `http://${loopback}:${server.address().port}`)

  return async () => {
    server.close().closeAllConnections()
    await Promise.allSettled([...started.values()].map(async (broker) => (await broker).stop()))
  }
}
