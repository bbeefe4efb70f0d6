import { exportJWK, generateKeyPair, SignJWT } from "jose"
import { describe, expect, it, onTestFinished } from "vitest"
import { errorOf } from "../support/app.ts"
import { startServer } from "./apiSupport.ts"
import { rest, rules } from "./restSupport.ts"
import { appForTest, collected, device, publish, startCollect } from "./support.ts"

const retained = "/mqtt/retainer/messages"
const one = (topic) => `/mqtt/retainer/message/${encodeURIComponent(topic)}`
const rule = (permission, topic, action = "all", more = {}) => ({ topic, action, permission, ...more })
const message = (topic, more = {}) => ({ topic, payload: "x", ...more })
const topicsOf = (rows) => rows.map(({ topic }) => topic)

const setUp = async (list = []) => {
  const app = await appForTest()
  const { api_secret: secret } = await app.createKey({
    name: "ann",
    scopes: ["publish", "monitoring", "manage"],
  })
  for (const topic of ["a/1", "a/secret", "b/1"]) await publish(app, { topic, retain: true })
  const setRules = (given) => rest(app, "PUT", `${rules}/users/ann`, { username: "ann", rules: given })
  await setRules(list)
  return {
    app,
    secret,
    setRules,
    api: (method, path, body) => rest(app, method, path, body, secret),
    collect: (topic_filter, qos = 0) =>
      app.callTool("subscribe_collect", { topic_filter, qos, max_messages: 2 }, { secret }),
  }
}

describe("the embedded broker's rules", () => {
  it("bind a key's publishes, by topic, placeholder, QoS and retain flag", async () => {
    const { app, api } = await setUp([
      rule("deny", "a/#", "publish", { retain: true }),
      rule("deny", "a/#", "publish", { qos: [2] }),
      rule("allow", "a/#"),
      rule("allow", "own/${username}/#"),
      rule("allow", "device/${clientid}/#"),
      rule("deny", "#"),
    ])
    const status = async (body) => (await api("POST", "/publish", body)).status
    expect([await status(message("a/1")), await status(message("own/ann/1"))]).toEqual([202, 202])
    for (const topic of ["b/1", "own/bob/1", "device/ann/1", "device/undefined/1", "device//1", "$x"])
      expect(await status(message(topic)), topic).toBe(403)
    expect(await status(message("a/1", { retain: true }))).toBe(403)
    expect(await status(message("a/1", { qos: 2 }))).toBe(403)
    const bulk = [message("own/ann/1", { retain: true }), message("b/1")]
    expect((await api("POST", "/publish/bulk", bulk)).status).toBe(403)
    expect((await rest(app, "GET", one("own/ann/1"))).status).toBe(404)
  })

  it("hide a denied topic from wildcards, reads, lists and counts, and keep it from deletion", async () => {
    const { app, api, collect } = await setUp([rule("deny", "a/secret")])
    expect(errorOf(await collect("a/secret")).code).toBe("permission_denied")
    expect(topicsOf(collected(await collect("#")).messages)).toEqual(["a/1", "b/1"])
    expect((await api("GET", `${retained}?limit=1&page=2`)).body).toMatchObject({
      data: [{ topic: "b/1" }],
      meta: { count: 2, hasnext: false },
    })
    expect(topicsOf((await api("GET", `${retained}?topic=a/%23`)).body.data)).toEqual(["a/1"])
    expect((await api("GET", one("a/secret"))).status).toBe(403)
    expect((await api("DELETE", one("a/secret"))).status).toBe(403)
    const all = await api("DELETE", retained)
    expect([all.status, all.text.includes("secret")]).toEqual([403, false])
    expect((await rest(app, "GET", retained)).body.meta.count).toBe(3)

    const client = await device(app.mqttUrl, { clientId: "c", username: app.keyName, password: app.secret })
    await client.publishAsync("a/secret", "x", { qos: 1 })
    expect((await rest(app, "GET", "/clients/c")).body.last_topic).toBe("a/secret")
    expect((await api("GET", "/clients")).text).not.toContain("secret")
  })

  it("bind a collect that is already running", async () => {
    const { app, secret, setRules } = await setUp()
    const running = await startCollect(app, { topic_filter: "live/#", max_messages: 1 }, { secret })
    await setRules([rule("deny", "live/secret", "subscribe")])
    for (const topic of ["live/secret", "live/open"]) await publish(app, { topic })
    expect(topicsOf(collected(await running.result()).messages)).toEqual(["live/open"])
  })
})

describe("the embedded broker's bans", () => {
  it.for([
    ["username", "ann"],
    ["username_re", "^an"],
    ["peerhost", "127.0.0.1"],
    ["peerhost_net", "127.0.0.0/8"],
  ])("by %s end a collect and refuse every use of messages, and can be lifted", async ([as, who]) => {
    const { app, api, secret, collect } = await setUp()
    const running = await startCollect(app, {}, { secret })
    const ban = await rest(app, "POST", "/banned", { as, who, by: "someone else" })
    expect(ban.body.by).toBe(app.keyName)
    expect(errorOf(await running.result()).code).toBe("permission_denied")
    expect(errorOf(await collect("#")).code).toBe("permission_denied")
    for (const request of [
      ["POST", "/publish", message("t")],
      ["POST", "/publish/bulk", [message("t")]],
      ...["GET", "DELETE"].flatMap((method) => [retained, one("a/1")].map((path) => [method, path])),
    ])
      expect((await api(...request)).status, request[1]).toBe(403)
    expect((await rest(app, "GET", "/banned")).body.data).toMatchObject([{ by: app.keyName }])
    expect((await rest(app, "DELETE", `/banned/${as}/${encodeURIComponent(who)}`)).status).toBe(204)
    expect((await api("GET", one("a/1"))).status).toBe(200)
  })

  it("by client id leave calls alone", async () => {
    const { app, api } = await setUp()
    expect((await rest(app, "POST", "/banned", { as: "clientid_re", who: ".*" })).status).toBe(200)
    expect((await api("GET", one("a/1"))).status).toBe(200)
  })
})

it("rules and bans know an OAuth caller as oauth:SUBJECT", async () => {
  const { privateKey, publicKey } = await generateKeyPair("ES256")
  const keys = [{ ...(await exportJWK(publicKey)), kid: "k" }]
  const issuer = await startServer(({ url }) => [
    200,
    url === "/jwks" ? { keys } : { issuer: issuer.url, jwks_uri: `${issuer.url}/jwks` },
  ])
  onTestFinished(async () => void (await issuer.stop()))
  const resource = "http://127.0.0.1/mcp"
  const app = await appForTest({}, { oauth: { issuer: issuer.url, resource } })
  const claims = { iss: issuer.url, aud: resource, sub: "ada", scope: "publish", mqdesk_role: "member" }
  const token = await new SignJWT(claims)
    .setExpirationTime("10m")
    .setProtectedHeader({ alg: "ES256", kid: "k" })
    .sign(privateKey)
  const status = async (topic) => (await rest(app, "POST", "/publish", message(topic), token)).status

  await rest(app, "POST", `${rules}/users`, [{ username: "oauth:ada", rules: [rule("deny", "a/#")] }])
  expect([await status("a/1"), await status("b/1")]).toEqual([403, 202])
  await rest(app, "POST", "/banned", { as: "username", who: "oauth:ada" })
  expect(await status("b/1")).toBe(403)
})
