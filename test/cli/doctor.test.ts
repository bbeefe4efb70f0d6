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

/** Serves JSON by path on loopback, and 404 for any other path. */
const serveJson = async (routesAt: (origin: string) => Record<string, unknown>) => {
  const server = createServer((request, response) => {
    const body = routesAt(origin)[request.url]
    response.writeHead(body === undefined ? 404 : 200).end(JSON.stringify(body))
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => void server.close())
  const origin = `http://127.0.0.1:${server.address().port}`
  return origin
}

it.each([
  { realm: "main", finding: /^ok +oauth: \S+ publishes its signing keys/m, exitCode: 0 },
  { realm: "empty", finding: /^FAIL +oauth: \S+ publishes no signing key/m, exitCode: 1 },
  { realm: "mistyped", finding: /^FAIL +oauth: .*HTTP 404\. Check oauth\.issuer/m, exitCode: 1 },
])("reads the signing keys of the OAuth issuer $realm", async ({ realm, finding, exitCode }) => {
  const origin = await serveJson((at) => ({
    "/main/.well-known/openid-configuration": { issuer: `${at}/main`, jwks_uri: `${at}/main/keys` },
    "/main/keys": { keys: [{ kty: "OKP" }] },
    "/empty/.well-known/openid-configuration": { issuer: `${at}/empty`, jwks_uri: `${at}/empty/keys` },
    "/empty/keys": { keys: [] },
  }))
  const { code, stdout } = await runCli(["doctor", "--data-dir", folder(), ...anyPorts], {
    env: { MQDESK_OAUTH__ISSUER: `${origin}/${realm}`, MQDESK_OAUTH__RESOURCE: `${origin}/mcp` },
  })
  expect(stdout).toMatch(finding)
  expect(code).toBe(exitCode)
})

it("explains an https URL for a management API that serves plain HTTP", async () => {
  const url = (await serveJson(() => ({}))).replace("http://", "https://guest:guest@")
  const { stdout } = await runCli([
    "doctor",
    "--data-dir",
    folder(),
    "--rabbitmq",
    `main=${url}`,
    ...anyPorts,
  ])
  expect(stdout).toMatch(/^FAIL +rabbitmq main: .*the port may serve plain HTTP/m)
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
