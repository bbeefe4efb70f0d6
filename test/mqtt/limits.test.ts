import { randomBytes } from "node:crypto"
import { readFileSync, rmSync } from "node:fs"
import { connect } from "mqtt"
import { describe, expect, it, onTestFinished } from "vitest"
import { writeLoopbackCertificate } from "../../scripts/support/certificate.ts"
import { tempFolder } from "../support/app.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { runCli, startService } from "../support/process.ts"
import {
  apiGet,
  apiPost,
  appForTest,
  collect,
  collected,
  device,
  longWait,
  mosquittoForTest,
  publish,
} from "./support.ts"

const folderForTest = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

describeWithBroker("mosquitto", "max_bytes", () => {
  it.each(["embedded", "Mosquitto"])(
    "cuts a lone message on %s, and a retained one is read on in parts",
    async (broker) => {
      const app = await appForTest(broker === "embedded" ? {} : { url: (await mosquittoForTest()).url })
      const whole = randomBytes(100_000)
      await publish(app, { payload: whole.toString("base64"), payload_encoding: "base64", retain: true })
      const lone = await collect(app, { max_bytes: 2000 })
      expect(JSON.stringify(lone).length).toBeLessThanOrEqual(2000)
      expect(collected(lone).messages).toMatchObject([{ truncated: true, payload_bytes: whole.length }])

      const tool = "get_api_v5_mqtt_retainer_message_by_topic"
      const options = { query: "?toolsets=all" }
      await expect.poll(() => app.toolNames(options), longWait).toContain(tool)
      const read = (query: object) => app.callTool(tool, { topic: "t", query }, options)
      expect(JSON.stringify(await read({ max_bytes: 1000 })).length).toBeLessThanOrEqual(1000)
      const parts: Array<Buffer> = []
      const digests = new Set<string>()
      for (let payload_offset = 0; payload_offset !== undefined;) {
        const result = await read({ payload_offset })
        expect(JSON.stringify(result).length).toBeLessThanOrEqual(48_000)
        const part = JSON.parse(result.content[0].text)
        parts.push(Buffer.from(part.payload, "base64"))
        digests.add(part.payload_digest)
        payload_offset = part.next_payload_offset
      }
      expect(Buffer.concat(parts).equals(whole)).toBe(true)
      expect((await read({ payload_offset: whole.length + 1 })).content[0].text).toContain("past the end")
      expect((await apiGet(app, "/mqtt/retainer/message/t")).payload === whole.toString("base64")).toBe(true)

      const sameSize = randomBytes(whole.length).toString("base64")
      await publish(app, { payload: sameSize, payload_encoding: "base64", qos: 1, retain: true })
      const { payload_digest } = JSON.parse((await read({ payload_offset: 1 })).content[0].text)
      expect([digests.size, digests.has(payload_digest)]).toEqual([1, false])
    },
  )
})

describe("the embedded broker's port", () => {
  it("sends each retained message once for overlapping filters, and refuses subscriptions past the limit", async () => {
    const app = await appForTest({ allow_anonymous: true })
    const topics = ["a", "a//b", "a/1", "a/1/b", "ab", "c/1"]
    for (const topic of [...topics, "d/2"]) await publish(app, { topic, retain: true })
    const client = await device(app.mqttUrl)
    const received: Array<string> = []
    client.on("message", (topic) => received.push(topic))
    await client.subscribeAsync(["a/#", "a/+/b", "ab", "a/1", "+/1"])
    await expect.poll(() => received, longWait).toEqual(topics)
    await client.subscribeAsync(Array.from({ length: 995 }, (_, n) => `f/${n}`))
    await expect(client.subscribeAsync("one/more")).rejects.toMatchObject({ packet: { granted: [128] } })
  })

  it("lets a right login in after many that were abandoned", async () => {
    const app = await appForTest()
    await apiPost(app, "/authentication/password_based:built_in_database/users", {
      user_id: "u",
      password: "right",
    })
    const abandon = () =>
      new Promise((resolve) => {
        const { stream } = connect(app.mqttUrl, { username: "u", password: "stale", reconnectPeriod: 0 })
          .on("error", resolve)
          .on("close", () => resolve(undefined))
        stream.once("connect", () => stream.end())
      })
    await Promise.all(Array.from({ length: 100 }, abandon))
    expect((await device(app.mqttUrl, { username: "u", password: "right" })).connected).toBe(true)
  })

  it("needs TLS or a proxy beyond loopback, as doctor says too", async () => {
    await expect(appForTest({ host: "0.0.0.0" })).rejects.toThrow(/mqtt\.cert_file.*mqtt\.behind_tls_proxy/)
    const args = ["doctor", "--data-dir", folderForTest(), "--port", "0", "--mqtt-port", "0"]
    const { code, stdout } = await runCli(args, { env: { MQDESK_MQTT__HOST: "0.0.0.0" } })
    expect([code, stdout]).toEqual([1, expect.stringMatching(/mqtt tls.*unencrypted/)])
  })

  it("speaks TLS, takes a renewed certificate on SIGHUP, and logs once why MQTT 5 is refused", async () => {
    const folder = folderForTest()
    const { certFile, keyFile } = await writeLoopbackCertificate(folder)
    const env = {
      MQDESK_MQTT__CERT_FILE: certFile,
      MQDESK_MQTT__KEY_FILE: keyFile,
      MQDESK_MQTT__ALLOW_ANONYMOUS: "true",
    }
    const { output, child, stop } = await startService(folder, { env })
    onTestFinished(() => stop())
    await expect.poll(() => output.stdout, longWait).toMatch(/mqtts:/)
    const [url] = /mqtts:\S+/.exec(output.stdout)
    const logIn = (options = {}) => device(url, { ca: readFileSync(certFile), ...options })
    const before = await logIn()
    for (let n = 0; n < 3; n++) await expect(logIn({ protocolVersion: 5 })).rejects.toThrow(/./)

    await writeLoopbackCertificate(folder)
    child.kill("SIGHUP")
    await expect.poll(() => output.stderr, longWait).toMatch(/reloaded.*mqtt\.cert_file/)
    await (await logIn()).publishAsync("t", Buffer.alloc(500_000), { qos: 1 })
    await before.publishAsync("t", "x", { qos: 1 })
    expect(output.stderr.match(/MQTT 5,.*--mqtt/g)).toHaveLength(1)
  })
})

it("logs why a publishing device is disconnected", async () => {
  const env = { MQDESK_MQTT__ALLOW_ANONYMOUS: "true", MQDESK_MQTT__MAX_RETAINED_MESSAGES: "1" }
  const { output, stop } = await startService(folderForTest(), { env })
  onTestFinished(() => stop())
  await expect.poll(() => output.stdout, longWait).toMatch(/mqtt:\/\//)
  const [url] = /mqtt:\/\/\S+/.exec(output.stdout)
  const [hasty, retaining] = [await device(url), await device(url)]
  hasty.stream.unpipe()
  for (let n = 0; n <= 1000; n++) hasty.publish("t", "x", { qos: 2 })
  await expect.poll(() => output.stderr, longWait).toMatch(/127\.0\.0\.1: it has over 1000 QoS 2/)
  for (const topic of ["a", "b"]) retaining.publish(topic, "x", { retain: true })
  await expect.poll(() => output.stderr, longWait).toMatch(/not be stored.*mqtt\.max_retained_messages/)
})

it("keeps a collect within max_bytes though the topic is longer", async () => {
  const app = await appForTest()
  await publish(app, { topic: `t/${"x".repeat(20_000)}`, retain: true })
  const result = await collect(app, { topic_filter: "t/#", max_bytes: 2000 })
  expect(Buffer.byteLength(JSON.stringify(result))).toBeLessThanOrEqual(2000)
  expect(result.structuredContent.messages).toMatchObject([
    { topic: expect.stringMatching(/^t\/x+…$/), payload: "x", truncated: true },
  ])
})

it("keeps a retained message within max_bytes though the topic is longer", async () => {
  const app = await appForTest()
  const topic = "x".repeat(3000)
  await publish(app, { topic, retain: true })
  const tool = "get_api_v5_mqtt_retainer_message_by_topic"
  const result = await app.callTool(tool, { topic, query: { max_bytes: 2000 } }, { query: "?toolsets=all" })
  expect(Buffer.byteLength(JSON.stringify(result))).toBeLessThanOrEqual(2000)
  const row = JSON.parse(result.content[0].text)
  expect(row).toMatchObject({ topic: expect.stringMatching(/^x+…$/), payload: "eA==", truncated: true })
})
