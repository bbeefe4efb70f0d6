import { readdirSync, readFileSync, rmSync } from "node:fs"
import { join } from "node:path"
import fc from "fast-check"
import { describe, expect, it, onTestFinished } from "vitest"
import { covers } from "../../src/plugins/mqtt/embedded/Rules.ts"
import { matches } from "../../src/plugins/mqtt/topics.ts"
import { Sqlite } from "../../src/store/sqlite/Sqlite.ts"
import { errorOf, startApp, tempFolder } from "../support/app.ts"
import { rest, rules, users } from "./restSupport.ts"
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

const open = { allow_anonymous: true }
const retainedList = "/mqtt/retainer/messages"

/** The CONNACK's return code. */
const attempt = (app: App, options: object) =>
  device(app.mqttUrl, options).then(
    () => 0,
    (error) => error.code,
  )

const addUser = async (app: App, username: string, is_superuser = false) => {
  const password = `secret of ${username}`
  const answer = await rest(app, "POST", users, { user_id: username, password, is_superuser })
  expect(answer).toMatchObject({ status: 201, text: JSON.stringify({ user_id: username, is_superuser }) })
  return { username, password }
}

const deny = (topic: string, action = "all", more = {}) => ({ topic, action, permission: "deny", ...more })

describe("bans", () => {
  it.for([
    ["clientid", "pump-7"],
    ["username", "ann"],
    ["peerhost", "::ffff:127.0.0.1"],
    ["clientid_re", "^pump-\\d+$"],
    ["username_re", "^an"],
    ["peerhost_net", "127.0.0.0/8"],
  ] as const)("by %s kick a client and keep it out until lifted", async ([as, who]) => {
    const app = await appForTest(open)
    const pump = { clientId: "pump-7", username: "ann" }
    const kicked = closing(await device(app.mqttUrl, pump))
    const made = await rest(app, "POST", "/banned", { as, who })
    expect(made.body).toMatchObject({ as, who, by: app.keyName, until: "infinity" })
    await kicked
    expect(await attempt(app, pump)).toBe(5)
    expect(await attempt(app, { username: "bob" })).toBe(as.startsWith("peerhost") ? 5 : 0)
    const again = await rest(app, "POST", "/banned", { as, who })
    expect(again).toMatchObject({ status: 400, body: { code: "ALREADY_EXISTS" } })
    expect((await rest(app, "DELETE", `/banned/${as}/${encodeURIComponent(who)}`)).status).toBe(204)
    expect(await attempt(app, pump)).toBe(0)
  })

  it("end by themselves", async () => {
    const app = await appForTest(open)
    await rest(app, "POST", "/banned", { as: "clientid", who: "a", until: new Date(Date.now() + 2000) })
    expect(await attempt(app, { clientId: "a" })).toBe(5)
    await expect.poll(() => attempt(app, { clientId: "a" }), longWait).toBe(0)
    expect((await rest(app, "GET", "/banned")).body.data).toEqual([])
  })

  it("follow a key under either of its names", async () => {
    const app = await appForTest()
    const key = await app.createKey({ name: "sensor", scopes: ["publish"] })
    await rest(app, "POST", "/banned", { as: "username", who: "sensor" })
    expect(await attempt(app, { username: key.api_key, password: key.api_secret })).toBe(5)
  })

  it("refuse bad input, and run an expression that would make a backtracking engine hang", async () => {
    const app = await appForTest(open)
    for (const ban of [
      { as: "clientid_re", who: "(" },
      { as: "clientid_re", who: "a{900}" },
      { as: "peerhost", who: "pump" },
      { as: "peerhost_net", who: "127.0.0.0/33" },
      { as: "clientid", who: "a", until: "tomorrow" },
      { as: "clientid", who: "a", until: 5 },
    ])
      expect((await rest(app, "POST", "/banned", ban)).status, JSON.stringify(ban)).toBe(400)
    expect((await rest(app, "POST", "/banned", { as: "clientid_re", who: "^(a+)+$" })).status).toBe(200)
    expect(await attempt(app, { clientId: `${"a".repeat(400)}!` })).toBe(0)
    expect(await attempt(app, { clientId: "aaa" })).toBe(5)
  })
})

describe("users", () => {
  it("log in by a password that is stored nowhere, until it changes", async () => {
    const app = await appForTest()
    const ann = await addUser(app, "ann")
    expect((await rest(app, "POST", users, { user_id: "ann", password: "x" })).status).toBe(409)
    expect(await attempt(app, { ...ann, password: "wrong" })).toBe(4)
    const kicked = closing(await device(app.mqttUrl, ann))
    for (const file of readdirSync(app.folder).filter((name) => name.startsWith("mqdesk.db")))
      expect(readFileSync(join(app.folder, file)).includes(ann.password)).toBe(false)
    await rest(app, "PUT", `${users}/ann`, { password: "new" })
    await kicked
    expect([await attempt(app, ann), await attempt(app, { ...ann, password: "new" })]).toEqual([4, 0])
  })

  it("own their sessions, which go with them", async () => {
    const app = await appForTest()
    const session = { clientId: "pump", clean: false }
    const ann = { ...(await addUser(app, "ann")), ...session }
    const key = await app.createKey({ name: "ann", scopes: ["publish"] })
    const namesake = { username: "ann", password: key.api_secret, ...session }
    const first = await device(app.mqttUrl, ann)
    await first.subscribeAsync("t", { qos: 1 })
    await first.endAsync()
    await publish(app, { qos: 1, payload: "for the user" })
    expect(await attempt(app, namesake)).toBe(2)

    const kicked = closing(await device(app.mqttUrl, { ...ann, clientId: "other" }))
    await rest(app, "DELETE", `${users}/ann`)
    await kicked
    expect(await attempt(app, ann)).toBe(4)
    expect((await publish(app, { qos: 1 })).structuredContent).toMatchObject({ reason_code: 16 })
    expect(await attempt(app, namesake)).toBe(0)
  })
})

describe("rules", () => {
  it("apply the client's first, then the user's, then everyone's, and never to a superuser", async () => {
    const app = await appForTest(open)
    const [ann, root] = [await addUser(app, "ann"), await addUser(app, "root", true)]
    const allow = { topic: "home/${username}/#", action: "all", permission: "allow" }
    await rest(app, "POST", `${rules}/all`, { rules: [deny("#")] })
    await rest(app, "POST", `${rules}/users`, [{ username: "ann", rules: [allow] }])
    await rest(app, "POST", `${rules}/clients`, [{ clientid: "silent", rules: [deny("#", "publish")] }])
    const publishes = async (options: object, topic: string) => {
      const client = await device(app.mqttUrl, options)
      const acknowledged = client.publishAsync(topic, "x", { qos: 1 }).then(() => true)
      return Promise.race([acknowledged, closing(client).then(() => false)])
    }
    expect(await publishes(ann, "home/ann/a")).toBe(true)
    expect(await publishes(ann, "home/bob/a")).toBe(false)
    expect(await publishes({ ...ann, clientId: "silent" }, "home/ann/a")).toBe(false)
    expect(await publishes({ username: "ann" }, "home/ann/a")).toBe(false)
    expect(await publishes(root, "home/bob/a")).toBe(true)
    const subscription = (await device(app.mqttUrl, ann)).subscribeAsync("home/+/a")
    await expect(subscription).rejects.toMatchObject({ packet: { granted: [128] } })
  })

  it.for([true, false])(
    "keep a denied topic from a wildcard, and lose no other (clean %s)",
    async (clean) => {
      const app = await appForTest(open)
      await rest(app, "POST", `${rules}/all`, { rules: [deny("a/secret", "subscribe", { qos: [1] })] })
      await publish(app, { topic: "a/secret", payload: "secret", retain: true, qos: 1 })
      const received = await receivedBy(await device(app.mqttUrl, { clientId: "reader", clean }), "a/#")
      const sender = await device(app.mqttUrl)
      const sent = Array.from({ length: 40 }, (_, n) => (n % 2 ? "secret" : "open"))
      await Promise.all(sent.map((name) => sender.publishAsync(`a/${name}`, name, { qos: 1 })))
      await sender.publishAsync("a/end", "end", { qos: 1 })
      await expect.poll(() => received, longWait).toEqual([...sent.filter((name) => name === "open"), "end"])
    },
  )

  it("allow whatever matches none of them, until the rules for everyone end by denying #", async () => {
    const app = await appForTest({ allow_anonymous: true })
    const client = await device(app.mqttUrl)
    const allow = { topic: "open/#", permission: "allow", action: "all" }
    await rest(app, "POST", `${rules}/all`, { rules: [allow] })
    await expect(client.subscribeAsync("other/a")).resolves.toMatchObject([{ qos: 0 }])

    await rest(app, "POST", `${rules}/all`, { rules: [allow, { ...allow, topic: "#", permission: "deny" }] })
    await expect(client.subscribeAsync("open/a")).resolves.toMatchObject([{ qos: 0 }])
    await expect(client.subscribeAsync("other/b")).rejects.toMatchObject({ packet: { granted: [128] } })
  })

  it("cover a filter only if they match all of its topics, and read names as text", () => {
    const path = (...levels: Array<string>) =>
      fc.array(fc.constantFrom(...levels), { minLength: 1, maxLength: 3 })
    const filter = fc
      .tuple(path("a", "b", "", "+"), fc.constantFrom("", "/#"))
      .map(([levels, end]) => levels.join("/") + end)
    const covered = (topic: string, given: string, clientId = "c") =>
      covers({ topic, permission: "allow" }, given, { clientId, username: undefined })
    const property = fc.property(filter, filter, path("a", "b", ""), (rule, wanted, levels) => {
      const topic = levels.join("/")
      expect(covered(rule, topic)).toBe(matches(rule, topic))
      if (covered(rule, wanted) && matches(wanted, topic)) expect(matches(rule, topic)).toBe(true)
    })
    fc.assert(property, { seed: 1, numRuns: 2000 })
    for (const name of ["#", "+", "a/b"]) expect(covered("x/${clientid}", `x/${name}`, name)).toBe(false)
  })
})

describe("retained messages", () => {
  it("are paged in topic order, filtered, deleted and cleared", async () => {
    const app = await appForTest()
    for (const topic of ["b", "a/2", "a", "a/1", "a!"]) await publish(app, { topic, retain: true })
    const listed = async (query: string) =>
      (await rest(app, "GET", `${retainedList}?${query}`)).body.data.map(
        (row: { topic: string }) => row.topic,
      )
    expect(await listed("limit=2&page=2")).toEqual(["a/1", "a/2"])
    expect(await listed("topic=a/%23")).toEqual(["a", "a/1", "a/2"])
    await rest(app, "DELETE", "/mqtt/retainer/message/a%2F1")
    expect(await listed("topic=%2B/%2B")).toEqual(["a/2"])
    await rest(app, "DELETE", retainedList)
    expect(await listed("")).toEqual([])
  })

  it("are bounded, even in a burst", async () => {
    const app = await appForTest({ ...open, max_retained_messages: 2, max_retained_bytes: 100 })
    const results = await Promise.all(
      ["a", "b", "c", "d"].map((topic) => publish(app, { topic, retain: true })),
    )
    expect(results.filter((result) => !result.isError)).toHaveLength(2)
    const [{ topic }] = (await rest(app, "GET", retainedList)).body.data
    const large = await publish(app, { topic, retain: true, payload: "x".repeat(100) })
    expect(errorOf(large).message).toContain("100 retained bytes")
    await closing((await device(app.mqttUrl)).publish("e", "x", { retain: true }))
    await publish(app, { topic, retain: true, payload: "" })
    expect((await publish(app, { topic: "e", retain: true })).isError).toBeFalsy()
  })

  it("are stored before their acknowledgement, and not overtaken meanwhile", async () => {
    const app = await appForTest(open)
    const received = await receivedBy(await device(app.mqttUrl), "t")
    const sender = await device(app.mqttUrl)
    const stored = await app.run(
      Sqlite.useSync(({ database }) =>
        database.prepare("SELECT key FROM entries WHERE bucket = 'mqtt_retained'"),
      ),
    )
    const first = sender.publishAsync("t", "1", { qos: 1, retain: true })
    sender.publish("t", "2", { qos: 1 })
    await first
    expect(stored.all()).toEqual([{ key: "t" }])
    await expect.poll(() => received, longWait).toEqual(["1", "2"])
  })
})

it("keeps bans, users, rules and retained messages over a restart", async () => {
  const data_dir = tempFolder()
  onTestFinished(() => rmSync(data_dir, { recursive: true, force: true }))
  const before = await startApp({ settings: { data_dir } })
  const ann = await addUser(before, "ann")
  await rest(before, "POST", "/banned", { as: "clientid_re", who: "^bad" })
  await rest(before, "POST", `${rules}/users`, [{ username: "ann", rules: [deny("secret")] }])
  await (await device(before.mqttUrl, ann)).publishAsync("t", "kept", { qos: 1, retain: true })
  await before.stop()

  const app = await appForTest({}, { data_dir })
  expect(await attempt(app, { ...ann, clientId: "bad-1" })).toBe(5)
  await expect((await device(app.mqttUrl, ann)).subscribeAsync("secret")).rejects.toThrow(/Subscribe error/)
  expect(collected(await collect(app)).messages).toMatchObject([{ payload: "kept", retain: true }])
  const { body } = await rest(app, "GET", "/mqtt/retainer/message/t")
  expect(body).toMatchObject({ payload: btoa("kept"), from_username: "ann" })
})
