import { once } from "node:events"
import { readdirSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { tempFolder } from "../support/app.ts"
import { describeWithBroker, sharedBroker, startNats } from "../support/brokers.ts"
import { runCli, startService } from "../support/process.ts"

const folder = () => {
  const path = tempFolder()
  onTestFinished(() => rmSync(path, { recursive: true }))
  return path
}
const anyPorts = ["--port", "0", "--mqtt-port", "0"]

it("passes beside a running service, and changes nothing after it", async () => {
  const data = folder()
  const service = await startService(data)
  onTestFinished(async () => void (await service.stop()))
  const { port, origin } = new URL(/ready at (\S+)/.exec(service.output.stdout)[1])
  const mqttPort = /broker on \S+:(\d+)/.exec(service.output.stdout)[1]
  const doctor = ["doctor", "--data-dir", data, "--port", port, "--mqtt-port", mqttPort]
  const beside = await runCli(doctor)
  expect(beside.stdout).toMatch(/^ok +http port: .*mqdesk is running[^]*^ok +mqtt port: .*mqdesk is running/m)
  expect(beside.code).toBe(0)
  // With an outside broker's API no embedded broker starts, so it doesn't matter who has the MQTT port.
  const withApi = await runCli([...doctor.with(4, "0"), "--mqtt-api", origin], {
    env: { MQDESK_MQTT_API__SECRET__FILE: join(data, "admin.key") },
  })
  expect(withApi.stdout).toMatch(/^ok +mqtt_api/m)
  expect(withApi.stdout).not.toContain("mqtt port")
  expect(withApi.code).toBe(0)
  await service.stop()
  const before = readdirSync(data)
  expect((await runCli(["doctor", "--data-dir", data, ...anyPorts])).stdout).toContain("is sound")
  expect(readdirSync(data)).toEqual(before)
})

it("reports every failure with its fix and no secret", async () => {
  const data = folder()
  writeFileSync(join(data, "mqdesk.db"), "not a database".repeat(100))
  const stranger = createServer((_, response) => response.writeHead(401).end("hunter2")).listen(
    0,
    "127.0.0.1",
  )
  await once(stranger, "listening")
  onTestFinished(() => void stranger.close())
  const { port } = stranger.address()
  const at = `127.0.0.1:${port}`
  const flags = {
    "data-dir": data,
    port,
    mqtt: `mqtt://u:hunter2@${at}`,
    "mqtt-api": `http://${at}`,
    rocketmq: `main=${at}`,
    "serve-mq9": `nats://u:hunter2@${at}`,
  }
  const { code, stdout, stderr } = await runCli(
    ["doctor", ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)],
    {
      env: { MQDESK_MQTT_API__SECRET: "hunter2", MQDESK_HTTP__CERT_FILE: "missing.pem" },
    },
  )
  expect(code).toBe(1)
  for (const subject of ["http tls", "http port", "data folder", "mqtt", "mqtt_api", "rocketmq main", "mq9"])
    expect(stdout).toMatch(new RegExp(`^FAIL  ${subject}: .+\\. (Check|Choose|See) `, "m"))
  expect(stdout + stderr).not.toContain("hunter2")
})

it("refuses plain HTTP beyond loopback", async () => {
  const { stdout } = await runCli(["doctor", "--data-dir", folder(), "--host", "0.0.0.0", ...anyPorts])
  expect(stdout).toMatch(/^FAIL {2}http tls: .*behind_tls_proxy/m)
})

describeWithBroker("nats", "doctor on NATS", () => {
  it("checks the store and mq9 without making a stream", async () => {
    const nats = await startNats()
    onTestFinished(() => nats.stop())
    const { code, stdout } = await runCli([
      "doctor",
      "--store",
      nats.url,
      "--serve-mq9",
      nats.url,
      ...anyPorts,
    ])
    expect(stdout).toMatch(/^ok +store: .* 0 streams\nok +mq9: connected/m)
    // Replicas have no embedded broker, so another program may have its port.
    expect(stdout).not.toContain("mqtt port")
    expect(code).toBe(0)
  })
})

describeWithBroker("rocketmq", "doctor on RocketMQ", () => {
  it("asks each broker, and names one that is missing", { timeout: 180_000 }, async () => {
    const cluster = await sharedBroker("orders", "5.x")
    const { stdout } = await runCli(
      ["doctor", "--data-dir", folder(), "--rocketmq", `main=${cluster.nameserver}`, ...anyPorts],
      { env: { MQDESK_ROCKETMQ__CLUSTERS__MAIN__BROKERS: "gone" } },
    )
    expect(stdout).toMatch(/^ok +rocketmq main \S+\/0: V5\S+ answers at/m)
    expect(stdout).toMatch(/^FAIL +rocketmq main gone: not registered/m)
  })
})
