import { appendFileSync } from "node:fs"
import { describe, inject, it } from "vitest"
import type { BrokerName } from "../../scripts/brokers/launchers.ts"

export { startMosquitto } from "../../scripts/brokers/mosquitto.ts"
export { startNats, startNatsCluster } from "../../scripts/brokers/nats.ts"
export { startRocketMq } from "../../scripts/brokers/rocketmq/cluster.ts"

/** A suite that needs a real broker. Without the broker it is skipped and reported; in CI it fails. */
export function describeWithBroker(broker: BrokerName, title: string, body: () => void): void {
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
