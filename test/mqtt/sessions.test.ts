// Persistent sessions of the embedded broker: what they keep, and their limits.
import { rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { connect, type IClientOptions } from "mqtt"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { Capacity, StoreFull } from "../../src/store/Capacity.ts"
import { errorOf, tempFolder } from "../support/app.ts"
import { startService } from "../support/process.ts"
import { smallFileSystem } from "../support/smallFileSystem.ts"
import { apiGet, apiPost, appForTest, closing, device, longWait, publish, receivedBy } from "./support.ts"

const persistent = (clientId: string) => ({ clientId, clean: false })

const leaveSubscribed = async (url: string, options: IClientOptions, filter: string, qos: 1 | 2 = 1) => {
  const client = await device(url, options)
  await client.subscribeAsync(filter, { qos })
  await client.endAsync()
}

/** Listens from before the connection, since queued messages come at once. */
const resume = (url: string, options: IClientOptions) => {
  const client = connect(url, { reconnectPeriod: 0, ...options })
  const payloads: Array<string> = []
  client.on("message", (_, payload) => payloads.push(payload.toString()))
  onTestFinished(() => client.endAsync(true))
  return { client, payloads }
}

/** Leaves at the first message, without acknowledging it. Gives its packet id. */
const subscribeAndCutOff = async (url: string, filter: string, qos: 1 | 2) => {
  const client = await device(url, persistent("away"))
  return new Promise((resolve) => {
    client.on("packetreceive", (packet) => {
      if (packet.cmd !== "publish") return
      client.stream.destroy()
      resolve(packet.messageId)
    })
    client.subscribe(filter, { qos }, () => {})
  })
}

const queueLength = async (app: Parameters<typeof apiGet>[0], id: string) =>
  (await apiGet(app, `/clients/${id}`)).mqueue_len

const otherLogin = async (app) => {
  const { api_secret } = await app.createKey({ name: "other", role: "administrator" })
  return { username: "other", password: api_secret }
}

const killable = (env = {}) => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return async () => {
    const service = await startService(folder, { env: { MQDESK_MQTT__ALLOW_ANONYMOUS: "true", ...env } })
    onTestFinished(() => service.stop("SIGKILL"))
    await expect.poll(() => service.output.stdout, longWait).toMatch(/mqtt:\/\//)
    return { ...service, mqttUrl: /mqtt:\/\/\S+/.exec(service.output.stdout)[0] }
  }
}

describe("a persistent session", () => {
  it("keeps its owner, subscriptions and every confirmed message across SIGKILL, under today's rules", async () => {
    const start = killable()
    const first = await start()
    const owner = { ...persistent("away"), username: "admin", password: first.secret }
    await leaveSubscribed(first.mqttUrl, owner, "a/+/b", 2)
    const sender = await device(first.mqttUrl)
    const sent = Array.from({ length: 600 }, (_, n) => String(n))
    await publish(first, { topic: "a/x/b", payload: "", qos: 1 })
    await publish(first, { topic: "a/denied/b", qos: 1 })
    const rules = [{ topic: "a/denied/b", permission: "deny", action: "subscribe" }]
    await apiPost(first, "/authorization/sources/built_in_database/rules/all", { rules })
    await Promise.all(sent.map((n) => sender.publishAsync("a//b", n, { qos: 2 })))
    await first.stop("SIGKILL")

    const second = await start()
    await expect(device(second.mqttUrl, { clientId: "away" })).rejects.toMatchObject({ code: 2 })
    expect(await apiGet(second, "/clients/away")).toMatchObject({
      connected: false,
      mqueue_len: 602,
      subscriptions_cnt: 1,
    })
    // At the same QoS, since the client holds a QoS 2 message back until its PUBREL.
    await publish(second, { topic: "a/y/b", payload: "later", qos: 2 })
    const { payloads } = resume(second.mqttUrl, owner)
    await expect.poll(() => queueLength(second, "away"), longWait).toBe(0)
    expect(payloads).toEqual(["", ...sent, "later"])
  })

  it("takes a QoS 2 publish once, though it is repeated after a crash", async () => {
    const start = killable()
    const first = await start()
    await leaveSubscribed(first.mqttUrl, persistent("away"), "t", 2)
    const sendWithoutRelease = async (url: string) => {
      const { stream } = await device(url, persistent("sender"))
      stream.unpipe()
      stream.write(Buffer.from([0x34, 6, 0, 1, 0x74, 0, 9, 0x78]))
      await expect.poll(() => stream.read(), longWait).toEqual(Buffer.from([0x50, 2, 0, 9]))
    }
    await sendWithoutRelease(first.mqttUrl)
    await first.stop("SIGKILL")
    const second = await start()
    await sendWithoutRelease(second.mqttUrl)
    expect(await queueLength(second, "away")).toBe(1)
  })

  it("takes a QoS 2 publish once across a crash, though no queue took it", async () => {
    const start = killable({ MQDESK_MQTT__MAX_QUEUE_BYTES: "1" })
    const first = await start()
    await leaveSubscribed(first.mqttUrl, persistent("away"), "f", 2)
    const exchange = async (url: string, packets: Array<Array<number>>) => {
      const { stream } = await device(url, persistent("sender"))
      stream.unpipe()
      for (const packet of packets) {
        const answer = Buffer.from([packet[0] === 0x62 ? 0x70 : 0x50, 2, 0, packet.at(-1)])
        stream.write(Buffer.from(packet))
        await expect.poll(() => stream.read(), longWait).toEqual(answer)
      }
    }
    // Its id and its payload are its topic's one letter.
    const publishTo = (topic: string, retain = 0) => {
      const letter = topic.charCodeAt(0)
      return [0x34 | retain, 6, 0, 1, letter, 0, letter, letter]
    }
    const [live, retained, toFullQueue] = [publishTo("l"), publishTo("r", 1), publishTo("f")]
    const released = [publishTo("n"), [0x62, 2, 0, "n".charCodeAt(0)]]
    await exchange(first.mqttUrl, [live, retained, toFullQueue, ...released])
    await first.stop("SIGKILL")

    const second = await start()
    const heard = await receivedBy(await device(second.mqttUrl), "#")
    await exchange(second.mqttUrl, [live, retained, toFullQueue, ...released])
    // The retained one comes with the subscription. A released id is free for a new message.
    await expect.poll(() => heard, longWait).toEqual(["r", "n"])
  })

  it.each([{ max_queue_messages: 3 }, { max_queue_bytes: 3500 }, { max_total_queue_bytes: 4000 }])(
    "keeps its oldest messages within %o, and counts and reports the others",
    async (limit) => {
      const app = await appForTest({ allow_anonymous: true, ...limit })
      await leaveSubscribed(app.mqttUrl, persistent("away"), "t")
      const send = (letter: string) => publish(app, { payload: letter.repeat(1000), qos: 1 })
      for (const letter of "abcde") await send(letter)
      expect(await apiGet(app, "/metrics?aggregate=true")).toMatchObject({ "delivery.dropped.queue_full": 2 })
      expect((await apiGet(app, "/alarms")).data).toMatchObject([
        { name: "messages_dropped", details: { clientids: ["away"] } },
      ])
      const { payloads } = resume(app.mqttUrl, persistent("away"))
      await expect.poll(() => queueLength(app, "away"), longWait).toBe(0)
      await send("f")
      await expect.poll(() => payloads.map((payload) => payload[0]).join(""), longWait).toBe("abcf")
    },
  )

  it("is confirmed nothing that a full store can't keep, and is still delivered to", async () => {
    const app = await appForTest({ allow_anonymous: true })
    await leaveSubscribed(app.mqttUrl, persistent("away"), "t")
    await publish(app, { payload: "kept", qos: 1 })
    await publish(app, { topic: "old", retain: true })
    const full = Effect.fail(new StoreFull({ message: "the store is full" }))
    const withRoom = vi.spyOn(await app.run(Capacity), "withRoom").mockReturnValue(full)

    for (const body of [{ qos: 1 }, { topic: "new", retain: true }])
      expect(errorOf(await publish(app, body)).message).toContain("the store is full")
    const [sender, acknowledged] = [await device(app.mqttUrl), vi.fn()]
    sender.on("packetreceive", acknowledged).publish("t", "refused", { qos: 1 })
    await closing(sender)
    expect(acknowledged).not.toHaveBeenCalled()
    await expect(device(app.mqttUrl, persistent("new"))).rejects.toMatchObject({ code: 3 })
    for (const body of [
      { topic: "unqueued", qos: 1 },
      { topic: "old", payload: "", retain: true },
    ])
      expect((await publish(app, body)).isError).toBeFalsy()

    const { payloads } = resume(app.mqttUrl, persistent("away"))
    await expect.poll(() => queueLength(app, "away"), longWait).toBe(0)
    withRoom.mockRestore()
    await publish(app, { payload: "later", qos: 1 })
    await expect.poll(() => payloads, longWait).toEqual(["kept", "later"])
  })

  it("finds a place though another login has taken all that it can", async () => {
    const app = await appForTest({ allow_anonymous: true, max_sessions: 10 })
    for (let n = 0; n < 9; n++) await device(app.mqttUrl, persistent(`fleet${n}`))
    await expect(device(app.mqttUrl, persistent("fleet9"))).rejects.toMatchObject({ code: 3 })
    await device(app.mqttUrl, persistent("fleet0"))
    await device(app.mqttUrl, { ...persistent("other"), ...(await otherLogin(app)) })
  })

  it("finds a place though several logins have taken all that they can", async () => {
    const app = await appForTest({ max_sessions: 200 })
    const takeAll = async (username: string) => {
      const { api_secret: password } = await app.createKey({ name: username, role: "administrator" })
      const logIn = (_, n: number) =>
        device(app.mqttUrl, { ...persistent(`${username}${n}`), username, password })
      const outcomes = await Promise.allSettled(Array.from({ length: username === "a" ? 190 : 20 }, logIn))
      return outcomes.filter(({ status }) => status === "fulfilled").length
    }
    const taken: Array<number> = []
    for (const username of "abcdef") taken.push(await takeAll(username))
    expect(taken).toEqual([180, 2, 2, 2, 2, 2])
  })

  it("is confirmed only what it gets, on a file system that fills up", async ({ skip }) => {
    const data_dir = smallFileSystem(skip)
    const app = await appForTest({ allow_anonymous: true }, { data_dir })
    await leaveSubscribed(app.mqttUrl, persistent("away"), "t")
    const confirmed: Array<string> = []
    const sendUntilRefused = async () => {
      const sender = await device(app.mqttUrl)
      const closed = closing(sender)
      while (sender.connected) {
        const payload = String(confirmed.length).padEnd(256 * 1024)
        if (await Promise.race([sender.publishAsync("t", payload, { qos: 1 }), closed]))
          confirmed.push(payload.trim())
      }
    }
    const expectDelivery = async () => {
      const { client, payloads } = resume(app.mqttUrl, persistent("away"))
      await expect.poll(() => queueLength(app, "away"), longWait).toBe(0)
      expect(payloads.map((payload) => payload.trim())).toEqual(confirmed.splice(0))
      await client.endAsync()
    }

    // Something else takes every byte, so the write itself fails.
    const filler = join(data_dir, "filler")
    expect(() => writeFileSync(filler, Buffer.alloc(32 * 1024 * 1024))).toThrow(/ENOSPC/)
    await sendUntilRefused()
    rmSync(filler)
    await expectDelivery()

    const level = async () => (await app.run(Capacity.use((capacity) => capacity.status))).level
    await expect.poll(level, longWait).not.toBe("full")
    await sendUntilRefused()
    expect(confirmed.length).toBeGreaterThan(10)
    const large = { payload: "x".repeat(1_000_000), qos: 1 }
    expect(errorOf(await publish(app, large)).message).toContain("the store is full")
    await expectDelivery()
    await expect.poll(level, longWait).not.toBe("full")
    expect((await publish(app, { qos: 1 })).isError).toBeFalsy()
  }, 60_000)

  it("queues though another login has filled all that it can, which gets its share back as it ends sessions", async () => {
    const app = await appForTest({ allow_anonymous: true, max_total_queue_bytes: 20_000 })
    const other = await otherLogin(app)
    const fill = async (topic: string, count: number) => {
      for (let n = 0; n < count; n++) await publish(app, { topic, payload: "x".repeat(935), qos: 1 })
    }
    await leaveSubscribed(app.mqttUrl, persistent("a"), "a")
    await leaveSubscribed(app.mqttUrl, { ...persistent("b"), ...other }, "b")
    await fill("a", 20)
    await fill("b", 3)
    expect([await queueLength(app, "a"), await queueLength(app, "b")]).toEqual([16, 1])

    await device(app.mqttUrl, { clientId: "a" })
    await leaveSubscribed(app.mqttUrl, persistent("c"), "c")
    await fill("b", 20)
    await fill("c", 3)
    expect([await queueLength(app, "b"), await queueLength(app, "c")]).toEqual([16, 1])
  })

  it.each([1, 2] as const)(
    "is sent a cut-off retained message again at QoS %i, after a crash too",
    async (qos) => {
      const start = killable()
      const first = await start()
      await publish(first, { topic: "t", payload: "kept", qos, retain: true })
      await subscribeAndCutOff(first.mqttUrl, "t", qos)
      await publish(first, { topic: "t", payload: "live", qos, retain: true })
      await first.stop("SIGKILL")

      const second = await start()
      const { client } = resume(second.mqttUrl, persistent("away"))
      const received = []
      client.on("message", (_, payload, { retain, dup }) => received.push([String(payload), retain, dup]))
      await expect.poll(() => queueLength(second, "away"), longWait).toBe(0)
      expect(received).toEqual([
        ["kept", true, true],
        ["live", false, true],
      ])
    },
  )

  it("gets more retained messages than its queue holds, each once, across a disconnect", async () => {
    const app = await appForTest({ allow_anonymous: true, max_queue_messages: 6 })
    const letters = [..."abcdefghij"]
    for (const payload of letters)
      await publish(app, { topic: `t/${payload}`, payload, qos: 2, retain: true })
    await subscribeAndCutOff(app.mqttUrl, "t/#", 2)
    const { payloads } = resume(app.mqttUrl, persistent("away"))
    await expect.poll(() => payloads, longWait).toEqual(letters)
  })

  it("is sent no new message under the id of a retained one that no queue took, cut off at QoS 2", async () => {
    const app = await appForTest({ allow_anonymous: true, max_queue_bytes: 1 })
    for (const topic of ["a", "b"]) await publish(app, { topic, payload: topic, qos: 2, retain: true })
    const heldId = await subscribeAndCutOff(app.mqttUrl, "a", 2)

    const { client, payloads } = resume(app.mqttUrl, persistent("away"))
    const packets = []
    client.on("packetreceive", ({ cmd, messageId }) => packets.push([cmd, messageId]))
    await client.subscribeAsync("b", { qos: 2 })
    await expect.poll(() => payloads, longWait).toEqual(["b"])
    expect(packets.filter(([, id]) => id === heldId)).toEqual([["pubrel", heldId]])
  })

  it("expires, which frees its place", async () => {
    const app = await appForTest({ allow_anonymous: true, session_expiry_seconds: 1, max_sessions: 1 })
    const client = await device(app.mqttUrl, persistent("away"))
    await client.subscribeAsync("t", { qos: 1 })
    await expect(device(app.mqttUrl, persistent("other"))).rejects.toMatchObject({ code: 3 })
    client.stream.unpipe()
    await publish(app, { qos: 1 })
    client.stream.destroy()
    await expect
      .poll(() => apiGet(app, "/metrics?aggregate=true"), longWait)
      .toMatchObject({ "delivery.dropped.expired": 1 })
    await device(app.mqttUrl, persistent("other"))
  })
})

describe("a subscriber that stops reading", () => {
  it("holds up nobody, and misses nothing if its session is persistent", async () => {
    const app = await appForTest({ allow_anonymous: true, timeout_seconds: 60 })
    const [clean, kept, sender] = [
      await device(app.mqttUrl),
      await device(app.mqttUrl, persistent("kept")),
      await device(app.mqttUrl),
    ]
    const reader = await receivedBy(await device(app.mqttUrl), "t")
    for (const client of [clean, kept]) {
      await client.subscribeAsync("t", { qos: 1 })
      client.stream.unpipe()
    }
    for (let n = 0; n < 80; n++) await sender.publishAsync("t", Buffer.alloc(500_000), { qos: 1 })
    await expect.poll(() => reader.length, longWait).toBe(80)
    expect(
      (await apiGet(app, "/metrics?aggregate=true"))["delivery.dropped.slow_subscriber"],
    ).toBeGreaterThan(0)
    const closed = closing(clean)
    clean.stream.resume()
    await closed
    const { payloads } = resume(app.mqttUrl, persistent("kept"))
    await expect.poll(() => payloads.length, longWait).toBe(80)
  })
})

describe("a subscriber that is far behind", () => {
  /** It has 12 MB to read, which is more than the system's buffers hold. */
  const behind = async (timeout_seconds: number) => {
    const app = await appForTest({ allow_anonymous: true, timeout_seconds })
    const [slow, sender] = [await device(app.mqttUrl, { clientId: "slow" }), await device(app.mqttUrl)]
    await slow.subscribeAsync("t", { qos: 1 })
    slow.stream.unpipe()
    const send = () =>
      Promise.all(
        Array.from({ length: 24 }, () => sender.publishAsync("t", Buffer.alloc(500_000), { qos: 1 })),
      )
    return { app, slow, sender, send }
  }

  it("still has its own publishes routed", async () => {
    const { slow, sender, send } = await behind(60)
    const heard = await receivedBy(sender, "reply")
    await send()
    slow.publish("reply", "here", { qos: 1 })
    await expect.poll(() => heard, longWait).toEqual(["here"])
  })

  it("stays while it acknowledges, and has its losses counted once it stops", async () => {
    const { app, slow, send } = await behind(1)
    const dropped = async () =>
      (await apiGet(app, "/metrics?aggregate=true"))["delivery.dropped.slow_subscriber"]
    const acknowledging = setInterval(() => slow.stream.write(Buffer.from([0x40, 2, 0x80, 1])), 50)
    onTestFinished(() => clearInterval(acknowledging))
    const silent = await device(app.mqttUrl, { clientId: "silent" })
    await silent.subscribeAsync("t", { qos: 1 })
    silent.stream.unpipe()
    await send()
    const connected = async () =>
      (await apiGet(app, "/clients?like_clientid=l")).data.map((row) => row.clientid)
    await expect.poll(connected, longWait).toEqual(["slow"])
    const ofSilent = await dropped()
    expect(ofSilent).toBeGreaterThan(0)
    clearInterval(acknowledging)
    await expect.poll(connected, longWait).toEqual([])
    expect(await dropped()).toBeGreaterThan(ofSilent)
  })
})
