import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import type { MosquittoOptions } from "../../scripts/brokers/mosquitto/server.ts"
import { toAcls, toRules } from "../../src/plugins/mqtt/mosquitto/acls.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { type App, appForTest, device, receivedBy, mosquittoForTest, longWait, publish } from "./support.ts"

const admin = { username: "desk", password: "desk-secret" }
const retained = "/mqtt/retainer/messages"
const users = "/authentication/password_based:built_in_database/users"
const rules = "/authorization/sources/built_in_database/rules/users"

const apiOf = (app: App) => async (method: string, path: string, body?: unknown) => {
  const response = await fetch(new URL(`/api/v5${path}`, app.url), {
    method,
    headers: { authorization: `Bearer ${app.secret}`, "content-type": "application/json" },
    ...(body !== undefined && { body: JSON.stringify(body) }),
  })
  const text = await response.text()
  return { status: response.status, body: text === "" ? undefined : JSON.parse(text) }
}

const offered = async (app: App) => {
  const names: Array<string> = await app.toolNames({ query: "?toolsets=all" })
  return ["status", "mqtt_retainer", "metrics", "authen", "author", "clients"].filter((part) =>
    names.some((name) => name.startsWith(`get_api_v5_${part}`)),
  )
}

const start = async (options: MosquittoOptions = {}, mqtt: object = {}) => {
  const broker = await mosquittoForTest(options)
  const app = await appForTest({ url: broker.url, ...options.dynamicSecurity, ...mqtt })
  await expect.poll(() => offered(app), longWait).toContain("mqtt_retainer")
  return { broker, app, api: apiOf(app) }
}

const retainMany = async (url: string, count: number) => {
  const client = await device(url)
  for (let index = 0; index < count; index++)
    await client.publishAsync(`many/${index % 2}/${index}`, "x", { qos: 1, retain: true })
}

describe("rules as Mosquitto ACLs", () => {
  it("come back as they were, in whatever order the broker keeps them", () => {
    const rule = fc.record({
      topic: fc.constantFrom("a", "a/#", "+"),
      permission: fc.constantFrom("allow", "deny"),
      action: fc.constantFrom("publish", "subscribe", "all"),
    })
    fc.assert(
      fc.property(fc.array(rule), (given) => void expect(toRules(toAcls(given).toReversed())).toEqual(given)),
      { seed: 1 },
    )
  })
})

describeWithBroker("mosquitto", "managing a broker over MQTT alone", () => {
  it("lists only what the broker offers, also when it comes up late", async () => {
    const broker = await mosquittoForTest({ users: { desk: admin.password }, config: ["sys_interval 0"] })
    await broker.stop()
    const app = await appForTest({ url: broker.url, ...admin })
    expect(await offered(app)).toEqual(["status"])
    expect((await apiOf(app)("GET", "/status")).status).toBe(503)
    await broker.start()
    await expect.poll(() => offered(app), longWait).toEqual(["status", "mqtt_retainer"])
    expect((await apiOf(app)("GET", "/status?format=json")).body).toEqual({
      node_name: `127.0.0.1:${broker.port}`,
      broker_status: "started",
      app_status: "running",
    })
  })

  it("gives the metrics that it may read from $SYS, and no others", async () => {
    const acl = ["version", "bytes/#"].map((topic) => `topic read $SYS/broker/${topic}`).join("\n")
    const { api } = await start({ acl, config: ["sys_interval 1"] })
    expect((await api("GET", "/status?format=json")).body.rel_vsn).toMatch(/^mosquitto version/)
    await expect
      .poll(async () => (await api("GET", "/metrics?aggregate=true")).body, longWait)
      .toEqual({ "bytes.received": expect.any(Number), "bytes.sent": expect.any(Number) })
    expect((await api("GET", "/stats")).status).toBe(503)
  })

  it("lists, reads and deletes retained messages, amid live ones", async () => {
    const { broker, app, api } = await start()
    await publish(app, { topic: "a/b c", payload: "kept", qos: 2, retain: true })
    const talker = await device(broker.url)
    const chatter = setInterval(() => talker.publish("a/live", "x"), 5)
    const listed = await api("GET", retained).finally(() => clearInterval(chatter))
    expect(listed.body).toMatchObject({ data: [{ topic: "a/b c", qos: 2 }], meta: { count: 1 } })

    const one = `/mqtt/retainer/message/${encodeURIComponent("a/b c")}`
    expect((await api("GET", one)).body.payload).toBe(btoa("kept"))
    expect((await api("DELETE", one)).status).toBe(204)
    expect((await api("GET", one)).status).toBe(404)
  })

  it.each([
    [1100, [], /more than 1000/],
    [100, ["max_queued_messages 40"], /dropped/],
  ])("refuses a partial list of %i retained messages", async (count, config, reason) => {
    const { broker, api } = await start({ config })
    await retainMany(broker.url, count)
    expect((await api("GET", retained)).body.message).toMatch(reason)
    expect((await api("GET", `${retained}?topic=many/0/%23`)).body.meta.count).toBe(count / 2)
  })

  it("notices a deletion that MQTT 3.1.1 denied in silence", async () => {
    const options = {
      users: { desk: admin.password, owner: "pw" },
      acl: "user desk\ntopic read t\nuser owner\ntopic t",
    }
    const { broker, api } = await start(options, { ...admin, protocol: "3.1.1" })
    const owner = await device(broker.url, { username: "owner", password: "pw" })
    await owner.publishAsync("t", "x", { qos: 1, retain: true })
    expect((await api("DELETE", "/mqtt/retainer/message/t")).body.message).toContain("still has")
  })
})

describeWithBroker("mosquitto", "Mosquitto with dynamic security", () => {
  const secured = async () => {
    const started = await start({ dynamicSecurity: admin })
    await expect.poll(() => offered(started.app), longWait).toContain("author")
    const login = (password: string) =>
      device(started.broker.url, { username: "pump", password, protocolVersion: 5 })
    return { ...started, login }
  }

  it("has users who really log in, and never shows a password", async () => {
    const { api, login } = await secured()
    const pump = { user_id: "pump", password: "first" }
    expect(await api("POST", users, pump)).toEqual({ status: 201, body: { user_id: "pump" } })
    expect((await api("POST", users, pump)).status).toBe(409)
    expect((await api("POST", users, { ...pump, user_id: "root", is_superuser: true })).status).toBe(400)
    await login("first")
    // Each of these receives the other's answer too.
    const both = await Promise.all(["pump", "desk"].map((name) => api("GET", `${users}/${name}`)))
    expect(both.map(({ body }) => body)).toEqual([{ user_id: "pump" }, { user_id: "desk" }])
    expect((await api("GET", `${users}?like_user_id=um`)).body.data).toEqual([{ user_id: "pump" }])

    expect((await api("PUT", `${users}/pump`, { password: "second" })).status).toBe(200)
    await expect(login("first")).rejects.toThrow(/not authorized/i)
    await login("second")
    expect((await api("DELETE", `${users}/pump`)).status).toBe(204)
    await expect(login("second")).rejects.toThrow(/not authorized/i)
    expect((await api("GET", `${users}/pump`)).status).toBe(404)
  })

  it("has rules that really allow and deny, and go with their user", async () => {
    const { app, api, login } = await secured()
    const given = [
      { topic: "plant/secret", permission: "deny", action: "all" },
      { topic: "plant/#", permission: "allow", action: "all" },
    ]
    const setRules = (list: Array<object>) => api("POST", rules, [{ username: "pump", rules: list }])
    expect((await setRules(given)).status).toBe(404)
    await api("POST", users, { user_id: "pump", password: "pw" })
    expect((await setRules([{ ...given[1], qos: [0] }])).status).toBe(400)
    expect((await setRules(given)).status).toBe(204)
    expect((await setRules(given)).status).toBe(409)
    expect((await api("GET", rules)).body.data).toMatchObject([
      { username: "desk", rules: [], other_roles: ["admin"] },
      { username: "pump", rules: given },
    ])

    const pump = await login("pw")
    const received = await receivedBy(pump, "plant/#")
    await expect(pump.publishAsync("plant/secret", "x", { qos: 1 })).rejects.toThrow(/not authorized/i)
    await publish(app, { topic: "plant/secret", payload: "hidden" })
    await pump.publishAsync("plant/flow", "open", { qos: 1 })
    await expect.poll(() => received, longWait).toEqual(["open"])

    expect((await api("PUT", `${rules}/pump`, { username: "pump", rules: given.slice(0, 1) })).status).toBe(
      204,
    )
    await expect((await login("pw")).publishAsync("plant/flow", "x", { qos: 1 })).rejects.toThrow(
      /not authorized/i,
    )
    expect((await api("DELETE", `${users}/pump`)).status).toBe(204)
    await api("POST", users, { user_id: "pump", password: "pw" })
    expect((await api("GET", `${rules}/pump`)).body.rules).toEqual([])
  })

  it("keeps its own account usable, and survives being disconnected by a change", async () => {
    const { broker, app, api } = await secured()
    const own = (permission: string) =>
      api("PUT", `${rules}/desk`, { username: "desk", rules: [{ topic: "#", permission, action: "all" }] })
    const refused = [
      api("DELETE", `${users}/desk`),
      api("PUT", `${users}/desk`, { password: "x" }),
      own("deny"),
    ]
    expect((await Promise.all(refused)).map(({ status }) => status)).toEqual([403, 403, 403])

    await publish(app)
    expect((await own("allow")).status).toBe(204)
    expect(broker.log()).toContain("administrative action")
    expect((await api("DELETE", `${rules}/desk`)).status).toBe(204)
    expect((await publish(app)).isError).toBeFalsy()
  })
})
