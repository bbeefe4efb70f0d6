import { appendFileSync } from "node:fs"
import { describe, inject, it } from "vitest"
import { brokerNames } from "../../scripts/brokers/launchers.ts"

export { startMosquitto } from "../../scripts/brokers/mosquitto/server.ts"
export { startNats, startNatsCluster } from "../../scripts/brokers/nats/server.ts"
export { startRocketMq } from "../../scripts/brokers/rocketmq/cluster.ts"

/** A suite that needs a real broker. Without the broker it is skipped and reported; in CI it fails. */
export function describeWithBroker(broker: string, title: string, body: () => void): void {
  if (!brokerNames.includes(broker)) throw new Error(`There is no scripts/brokers/${broker}/launcher.ts`)
  const missing = inject("missingBrokers")[broker]
  if (missing === undefined) {
    describe(title, body)
  } else if (process.env.CI === "true") {
    it(title, () => {
      throw new Error(missing.reason)
    })
  } else {
    appendFileSync(missing.skipList, `  - ${title}\n`)
    describe.skip(title, body)
  }
}

/**
 * The addresses and other plain data of the broker that `start(variant)` in NAME.shared.ts gives.
 * Other files use it at the same time, so a test that stops it or changes what they read starts its own.
 */
export async function sharedBroker(name: string, variant = "") {
  const response = await fetch(`${inject("sharedBrokersUrl")}/${name}/${encodeURIComponent(variant)}`)
  if (!response.ok) throw new Error(await response.text())
  return response.json()
}
