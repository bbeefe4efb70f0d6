import { once } from "node:events"
import { createConnection } from "node:net"
import { describe, expect, it } from "vitest"
import { errorOf } from "../support/app.ts"
import {
  type App,
  appForTest,
  closing,
  collect,
  collected,
  device,
  receivedBy,
  longWait,
  publish,
} from "./support.ts"

const login = async (
  app: App,
  name: string,
  rights: Omit<Parameters<App["createKey"]>[0], "name"> = { scopes: ["publish"] },
) => ({
  username: name,
  password: (await app.createKey({ name, ...rights })).api_secret,
})

describe("the embedded broker", () => {
  it("admits only keys that may publish", async () => {
    const app = await appForTest()
    const attempt = (options: object) =>
      device(app.mqttUrl, options).then(
        () => 0,
        (error) => error.code,
      )
    const sensor = await login(app, "sensor")
    expect(app.mqttUrl).toMatch(/^mqtt:\/\/127\.0\.0\.1:/)
    expect(await attempt(sensor)).toBe(0)
    expect(await attempt({})).toBe(5)
    expect(await attempt({ ...sensor, password: "wrong" })).toBe(4)
    expect(await attempt({ ...sensor, username: "other" })).toBe(4)
    expect(await attempt(await login(app, "viewer", { role: "viewer", scopes: ["publish"] }))).toBe(5)
    expect(await attempt(await login(app, "monitor", { scopes: ["monitoring"] }))).toBe(5)
  })

  it("admits anonymous clients when told to, but never a wrong password", async () => {
    const app = await appForTest({ allow_anonymous: true })
    await (await device(app.mqttUrl)).publishAsync("t", "from a device", { qos: 2, retain: true })
    expect(collected(await collect(app)).messages).toMatchObject([{ payload: "from a device" }])
    await expect(device(app.mqttUrl, { username: "a", password: "wrong" })).rejects.toMatchObject({ code: 4 })
  })

  it("delivers each message of a burst at mixed QoS once, through overlapping subscriptions", async () => {
    const app = await appForTest({ allow_anonymous: true })
    const [sender, receiver] = [await device(app.mqttUrl), await device(app.mqttUrl)]
    const received: Array<number> = []
    receiver.on("message", (_, payload) => received.push(Number(payload)))
    await receiver.subscribeAsync(["burst/#", "burst/+"], { qos: 1 })
    const sent = Array.from({ length: 200 }, (_, n) => n)
    await Promise.all(sent.map((n) => sender.publishAsync("burst/a", String(n), { qos: n % 2 ? 0 : 1 })))
    await expect.poll(() => received.toSorted((a, b) => a - b), longWait).toEqual(sent)
  })

  it("admits nobody in read-only mode", async () => {
    const app = await appForTest({ allow_anonymous: true }, { mcp: { read_only: true } })
    await expect(device(app.mqttUrl, await login(app, "sensor"))).rejects.toMatchObject({ code: 5 })
    await expect(device(app.mqttUrl)).rejects.toMatchObject({ code: 5 })
    expect(errorOf(await publish(app)).code).toBe("FORBIDDEN")
  })

  it("keeps a client id for its owner, connected or not, until the session ends", async () => {
    const app = await appForTest()
    const owner = { ...(await login(app, "owner")), clientId: "pump" }
    const other = { ...(await login(app, "other")), clientId: "pump" }
    const first = await device(app.mqttUrl, { ...owner, clean: false })
    await first.subscribeAsync("t", { qos: 1 })
    await expect(device(app.mqttUrl, other)).rejects.toMatchObject({ code: 2 })
    expect(first.connected).toBe(true)

    await first.endAsync()
    await expect(device(app.mqttUrl, other)).rejects.toMatchObject({ code: 2 })
    // The waiting session counts as a subscriber.
    expect((await publish(app, { qos: 1 })).structuredContent).toHaveProperty("id")

    await (await device(app.mqttUrl, owner)).endAsync()
    await expect.poll(() => device(app.mqttUrl, other), longWait).toHaveProperty("connected", true)
  })

  it("applies the tools' topic rules to its clients", async () => {
    const app = await appForTest({ allow_anonymous: true })
    const client = await device(app.mqttUrl)
    for (const filter of ["$share/g/t", "$CONTROL/#"]) {
      await expect(client.subscribeAsync(filter)).rejects.toMatchObject({ packet: { granted: [128] } })
    }
    for (const topic of ["$SYS/x", "$CONTROL/x"]) {
      const sender = await device(app.mqttUrl)
      let acknowledged = false
      sender.publish(topic, "x", { qos: 1 }, (error) => (acknowledged = !error))
      await closing(sender)
      expect(acknowledged).toBe(false)
    }
  })

  it("closes a connection at the header of an oversized packet, before any login", async () => {
    const app = await appForTest()
    const socket = createConnection(Number(new URL(app.mqttUrl).port), "127.0.0.1").resume()
    // A CONNECT that announces 2 MiB. The broker would otherwise wait 30 s for the rest.
    socket.write(Buffer.from([0x10, 0x80, 0x80, 0x80, 0x01]))
    await once(socket, "close", { signal: AbortSignal.timeout(longWait.timeout) })
    expect(socket.bytesRead).toBe(0)
  })

  it("has one size limit for clients and tools", async () => {
    const app = await appForTest({ allow_anonymous: true, max_packet_bytes: 1024 })
    const received = await receivedBy(await device(app.mqttUrl), "t")
    // At QoS 0, on the topic "t", a packet is six bytes longer than its payload.
    const [largest, tooLarge] = ["x".repeat(1018), "x".repeat(1019)]
    const sender = await device(app.mqttUrl)
    sender.publish("t", largest)
    await expect.poll(() => received, longWait).toHaveLength(1)
    await closing(sender.publish("t", tooLarge))
    expect(errorOf(await publish(app, { payload: tooLarge })).message).toContain("1025 bytes")
    await publish(app, { payload: largest })
    await expect.poll(() => received, longWait).toEqual([largest, largest])
  })

  it("refuses MQTT 5 properties rather than drop them", async () => {
    const app = await appForTest()
    expect(errorOf(await publish(app, { properties: { message_expiry_interval: 5 } })).message).toContain(
      "3.1.1",
    )
    expect((await publish(app, { properties: {} })).isError).toBeFalsy()
  })

  it("stops the start when its port is taken", async () => {
    const port = Number(new URL((await appForTest()).mqttUrl).port)
    await expect(appForTest({ port })).rejects.toThrow(/port is in use.*--mqtt-port/)
  })
})
