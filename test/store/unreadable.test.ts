import { mkdirSync } from "node:fs"
import { Effect, Schema } from "effect"
import { connectAsync } from "mqtt"
import { expect, it, onTestFinished } from "vitest"
import { Keys } from "../../src/access/Keys.ts"
import { claimKey } from "../../src/plugins/mailbox/ownership/Claims.ts"
import { Buckets } from "../../src/store/Buckets.ts"
import { JetStream } from "../../src/store/jetstream/JetStream.ts"
import { Sqlite } from "../../src/store/sqlite/Sqlite.ts"
import { startApp } from "../support/app.ts"
import { runCli } from "../support/process.ts"
import { describeWithStoreSettings } from "../support/stores.ts"

const start = async (settings) => {
  const app = await startApp({ settings })
  onTestFinished(app.stop)
  return app
}

/** Stores JSON that breaks the bucket's schema. */
const spoil = (app, name, key, value = { broken: "hunter2" }) =>
  app.run(
    Buckets.use((buckets) => Effect.flatMap(buckets.open(name, Schema.Json), (to) => to.put(key, value))),
  )

/** Stores text that is not JSON, as a key and as an audit group. */
const spoilText = (app, isJetStream) =>
  app.run(
    isJetStream
      ? JetStream.use(({ manager, nameOf, subject }) =>
          Effect.promise(async () => {
            await manager.jetstream().publish(subject("audit.write"), "[{")
            await manager.jetstream().publish(`$KV.${nameOf("keys")}.k${btoa("cut")}`, "{")
          }),
        )
      : Sqlite.use(({ database, write }) =>
          write(() =>
            database.exec(`INSERT INTO audit VALUES (NULL, 'write', 0, ${Date.now()}, '[{');
              INSERT INTO entries VALUES ('keys', 'cut', '{', 1, 1)`),
          ),
        ),
  )

describeWithStoreSettings("an unreadable record", (emptyStore) => {
  it("leaves an agent's name taken", async () => {
    const app = await start((await emptyStore()).settings)
    await spoil(app, "mailbox_claims", claimKey.ofName("planner"))
    const { api_secret: secret } = await app.createKey({ name: "eve", scopes: ["mailbox"] })
    const register = (name) => app.callTool("register_agent", { name, payload: "plans" }, { secret })
    expect((await register("other")).isError).toBeUndefined()
    expect((await register("planner")).isError).toBe(true)
  })

  it(
    "stops nothing else, is named by doctor, and can be removed or replaced",
    { timeout: 60_000 },
    async () => {
      const { settings, env } = await emptyStore()
      const first = await start(settings)
      const confined = await first.createKey({ name: "confined", allow: ["mailbox:a*"] })
      const { allow, ...rest } = (await first.run(Keys.use((keys) => keys.list))).find(
        ({ name }) => name === "confined",
      )
      await first.callTool("create_mailbox", { name: "jobs" })
      await first.revokeKey("admin")
      await spoil(first, "keys", "confined", { ...rest, alloW: allow })
      for (const place of [
        ["agents", "planner"],
        ["secrets", "sessions"],
        ["marks", "first_key_made"],
      ])
        await spoil(first, ...place)
      await spoilText(first, settings.store !== undefined)
      await first.stop()

      const app = await start(settings)
      expect((await app.post({}, { secret: confined.api_secret })).status).toBe(401)
      expect(await app.openSession()).toEqual(expect.any(String))
      expect((await app.callTool("discover_agents", {})).isError).toBeUndefined()
      expect((await app.auditRecords()).map(({ operation }) => operation)).toContain("create_mailbox")

      const cli = (...args) => runCli(args, { env })
      const doctor = () => cli("doctor", "--port", "0", "--mqtt-port", "0")
      const [listed, before] = await Promise.all([cli("keys", "list", "--json"), doctor()])
      expect(
        JSON.parse(listed.stdout)
          .map(({ name }) => name)
          .toSorted(),
      ).toEqual([first.keyName, app.keyName].toSorted())
      expect(listed.stderr).toMatch(/confined.* in keys can't be read/)
      expect(before.stdout).not.toContain("hunter2")
      const named = [...before.stdout.matchAll(/the record "(.+)" in (\w+) can't/g)].map(
        ([, key, bucket]) => [bucket, key],
      )
      // The start has replaced the secret and the mark.
      expect(named.map(([bucket]) => bucket.replace("_write", "")).toSorted()).toEqual([
        "agents",
        "audit",
        "keys",
        "keys",
      ])

      await app.revokeKey("cut")
      await app.createKey({ name: "confined" })
      const discards = [...named.filter(([bucket]) => bucket !== "keys"), ["keys", "confined"]]
      const results = await Promise.all(discards.map((place) => cli("discard", ...place)))
      expect(results.map(({ code }) => code)).toEqual([0, 0, 1])
      expect((await doctor()).stdout).toMatch(/^ok +stored records/m)
    },
  )
})

it("keeps an unreadable ban or rule in force in the embedded broker", async () => {
  const { folder: data_dir, ...first } = await start({})
  for (const place of [
    ["mqtt_bans", "clientid:banned"],
    ["mqtt_client_rules", "ruled"],
    ["mqtt_users", "ada"],
    ["mqtt_retained", "a/b"],
  ])
    await spoil(first, ...place)
  const copy = `${data_dir}/copy`
  mkdirSync(copy)
  await first.run(
    Sqlite.use(({ database }) => Effect.sync(() => database.exec(`VACUUM INTO '${copy}/mqdesk.db'`))),
  )
  const app = await start({ data_dir: copy })
  const subscribe = async (clientId) => {
    const login = { clientId, username: app.keyName, password: app.secret, reconnectPeriod: 0 }
    const client = await connectAsync(app.mqttUrl, login)
    return client.subscribeAsync("a/b").finally(() => client.endAsync())
  }
  await expect(subscribe("banned")).rejects.toThrow(/Not authorized/)
  await expect(subscribe("ruled")).rejects.toThrow(/Subscribe error/)
  expect(await subscribe("other")).toMatchObject([{ qos: 0 }])
  const lifted = await fetch(new URL("/api/v5/banned/clientid/banned", app.url), {
    method: "DELETE",
    headers: { authorization: `Bearer ${app.secret}` },
  })
  expect([lifted.status, await subscribe("banned")]).toMatchObject([204, [{ qos: 0 }]])
})
