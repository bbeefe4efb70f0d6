import { connectAsync } from "mqtt"
import type { Launcher } from "../Launcher.ts"
import { installCommand, obtainMosquitto } from "./install.ts"
import { startMosquitto } from "./server.ts"

const retainedSamples = {
  "sensors/kitchen/temperature": JSON.stringify({ celsius: 21.5 }),
  "sensors/garage/temperature": JSON.stringify({ celsius: 9.8 }),
  "sensors/garage/door": "closed",
  "devices/pump-1/status": "online",
}

export const launcher: Launcher = {
  installCommand,
  obtain: obtainMosquitto,
  async startSample() {
    const broker = await startMosquitto({ port: 1883 })
    const client = await connectAsync(broker.url, { reconnectPeriod: 0 })
    for (const [topic, payload] of Object.entries(retainedSamples)) {
      await client.publishAsync(topic, payload, { qos: 1, retain: true })
    }
    await client.endAsync()
    return broker
  },
}
