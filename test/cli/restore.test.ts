import { cpSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { Effect, Layer, Redacted, Stream } from "effect"
import { connectAsync } from "mqtt"
import { expect, it, onTestFinished } from "vitest"
import { AuditLog } from "../../src/access/audit/AuditLog.ts"
import * as storedAudit from "../../src/access/audit/stored.ts"
import { Keys } from "../../src/access/Keys.ts"
import { Scopes } from "../../src/access/Scopes.ts"
import { builtIn } from "../../src/cli/plugins.ts"
import { Settings } from "../../src/config/Settings.ts"
import { forCommand } from "../../src/store/layer.ts"
import { backUp, restoreInto } from "../../src/store/sqlite/backup.ts"
import { settingsFor, startApp, tempFolder } from "../support/app.ts"
import { describeWithBroker, sharedBroker } from "../support/brokers.ts"
import { runCli } from "../support/process.ts"

const slow = { timeout: 60_000 }
const released = join(import.meta.dirname, "../upgrade/fixtures/0.1.0/folder")

const stateOf = (settings) => {
  const layer = Keys.layer.pipe(
    Layer.provideMerge(storedAudit.layer),
    Layer.provide(Layer.merge(forCommand([]), Scopes.layer(builtIn))),
    Layer.provide(Layer.succeed(Settings, settingsFor(settings))),
  )
  const run = (effect) => Effect.runPromise(Effect.provide(effect, layer))
  const change = (verb, argument) => run(Keys.use((keys) => keys[verb](argument)))
  return {
    create: (name) => change("create", { name }),
    rotate: (name) => change("rotate", name),
    revoke: (name) => change("revoke", name),
    apiKeys: async () =>
      Object.fromEntries((await run(Keys.use((keys) => keys.list))).map((key) => [key.name, key.api_key])),
    operations: async () =>
      (await run(AuditLog.use((log) => Stream.runCollect(log.newestFirst)))).map(
        (record) => record.operation,
      ),
  }
}

const setUp = () => {
  const home = tempFolder()
  onTestFinished(() => rmSync(home, { recursive: true }))
  const data = join(home, "data")
  const cli = (command, name) => runCli([command, join(home, name), "--data-dir", data])
  return { home, data, database: join(data, "mqdesk.db"), cli, ...stateOf({ data_dir: data }) }
}

it("keeps revocations and rotations, also across a restore of an earlier backup", slow, async () => {
  const { cli, create, rotate, revoke, apiKeys, operations } = setUp()
  const kept = await create("kept")
  await cli("backup", "monday.db")
  for (const name of ["revoked", "rotated", "remade"]) await create(name)
  await cli("backup", "tuesday.db")
  expect((await operations())[0]).toBe("backup")
  const rotated = await rotate("rotated")
  await revoke("revoked")
  await revoke("remade")
  await create("remade")
  await cli("restore", "monday.db")
  const { stdout, stderr } = await cli("restore", "tuesday.db")
  expect([stderr, stdout]).toEqual(["", expect.stringContaining("Keys that work: kept, rotated\n")])
  expect(stdout).not.toContain(Redacted.value(rotated.api_secret))
  expect(await apiKeys()).toEqual({ kept: kept.api_key, rotated: rotated.api_key })
  expect((await operations()).slice(0, 4)).toEqual([
    "restore",
    "restore keeps rotation",
    "restore keeps revocation",
    "restore keeps revocation",
  ])
})

it("gives back no MQTT login or password, and drops no ban", slow, async () => {
  const { cli, data, operations } = setUp()
  const users = "authentication/password_based:built_in_database/users"
  const serving = async (use) => {
    const app = await startApp({ settings: { data_dir: data } })
    const rest = async (method, path, body) => {
      const headers = { authorization: `Bearer ${app.secret}`, "content-type": "application/json" }
      const init = { method, headers, body: JSON.stringify(body) }
      expect((await fetch(new URL(`/api/v5/${path}`, app.url), init)).ok).toBe(true)
    }
    const logsIn = (username, password) =>
      connectAsync(app.mqttUrl, { username, password, reconnectPeriod: 0 }).then(
        (client) => client.endAsync().then(() => true),
        () => false,
      )
    return use(rest, logsIn).finally(app.stop)
  }
  await serving(async (rest) => {
    for (const user_id of ["dev", "eve", "ada"])
      await rest("POST", users, { user_id, password: "old-password" })
    await cli("backup", "copy.db")
    await rest("DELETE", `${users}/dev`)
    await rest("PUT", `${users}/ada`, { password: "new-password" })
    await rest("POST", "banned", { as: "username", who: "eve" })
    const rules = [{ topic: "#", permission: "deny", action: "all" }]
    await rest("POST", "authorization/sources/built_in_database/rules/users", [{ username: "ada", rules }])
  })
  const { stdout } = await cli("restore", "copy.db")
  expect(stdout).toContain('MQTT logins that stay deleted: "dev"')
  expect(stdout).toContain('MQTT bans that stay as they were before the restore: "username:eve"')
  expect(stdout).toContain(`MQTT users' rules that go back to the backup: "ada"`)
  await cli("restore", "copy.db")
  expect(await operations()).toContain("restore keeps deletion in mqtt_users")
  await serving(async (_, logsIn) => {
    for (const name of ["dev", "eve", "ada"]) expect(await logsIn(name, "old-password")).toBe(false)
    expect(await logsIn("ada", "new-password")).toBe(true)
  })

  rmSync(data, { recursive: true })
  expect((await cli("restore", "copy.db")).stdout).toMatch(
    /MQTT logins are as in the backup.*"ada", "dev", "eve"/,
  )
})

it("keeps the backup's keys when it replaces an unrelated or a ruined database", slow, async () => {
  const { cli, data, database, create, apiKeys } = setUp()
  const { api_key } = await create("admin")
  await cli("backup", "copy.db")
  rmSync(data, { recursive: true })
  await create("admin")
  expect((await cli("restore", "copy.db")).stderr).toBe("")
  expect(await apiKeys()).toEqual({ admin: api_key })
  writeFileSync(database, "not a database".repeat(100))
  expect(await cli("restore", "copy.db")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("cannot read all revocations"),
    stdout: expect.stringContaining("Keys that work: admin"),
  })
})

it("finds revocations in a database that was cut short", slow, async () => {
  const { cli, database, create, revoke, apiKeys } = setUp()
  await create("gone")
  await cli("backup", "copy.db")
  await revoke("gone")
  truncateSync(database, statSync(database).size - 4096)
  expect((await cli("restore", "copy.db")).code).toBe(0)
  expect(await apiKeys()).toEqual({})
})

it("restores a backup from 0.1.0 over a database in which 0.1.0 revoked and rotated", slow, async () => {
  const { cli, home, data, database, apiKeys } = setUp()
  cpSync(released, data, { recursive: true })
  cpSync(database, join(home, "old.db"))
  await cli("backup", "new.db")
  const old = new DatabaseSync(database)
  expect(old.prepare("PRAGMA user_version").get().user_version).toBe(3)
  const [{ key: revoked }, { key: rotated }] = old
    .prepare("SELECT key FROM entries WHERE bucket = 'keys'")
    .all()
  old.exec(`DELETE FROM entries WHERE bucket = 'keys' AND key = '${revoked}';
    INSERT INTO removals VALUES ('keys', 999, '${revoked}');
    UPDATE entries SET value = json_set(value, '$.api_key', 'newer') WHERE bucket = 'keys' AND key = '${rotated}'`)
  old.close()
  for (const backup of ["old.db", "new.db"]) {
    expect(await cli("restore", backup)).toMatchObject({ code: 0, stderr: "" })
    const keys = await apiKeys()
    expect([keys[revoked], keys[rotated]]).toEqual([undefined, "newer"])
  }
})

it("refuses a backup with any changed bit, or cut anywhere", slow, async () => {
  const { home, data, create } = setUp()
  await create("a")
  const file = join(home, "copy.db")
  await Effect.runPromise(backUp(data, file, Date.now()))
  const whole = readFileSync(file)
  const { length } = whole
  const places = [0, 16, 28, 63, 68, 71, 99, 4095, 9000, length - 49, length - 48, length - 33, length - 1]
  const flipped = places.map((at) => whole.with(at, whole[at] ^ 1))
  for (const bytes of [...flipped, ...places.map((at) => whole.subarray(0, at))]) {
    writeFileSync(file, bytes)
    await expect(Effect.runPromise(restoreInto(data, file, () => {}))).rejects.toThrow(/cannot restore/)
  }
  writeFileSync(file, whole)
  expect((await Effect.runPromise(restoreInto(data, file, () => {}))).hadChecksum).toBe(true)
})

describeWithBroker("nats", "migrate, run again", () => {
  it("keeps what was revoked or rotated on either side", slow, async () => {
    const folder = setUp()
    const settings = { url: (await sharedBroker("jetStream")).url, namespace: `again${process.pid}` }
    const store = stateOf({ store: settings })
    const env = { MQDESK_STORE__URL: settings.url, MQDESK_STORE__NAMESPACE: settings.namespace }
    const migrate = () => runCli(["migrate", "--data-dir", folder.data], { env })
    const own = await store.create("own")
    for (const name of ["a", "b", "c", "d", "own"]) await folder.create(name)
    await migrate()
    await Promise.all([folder.revoke("a"), store.revoke("b")])
    await folder.revoke("own")
    const [c, d] = [await folder.rotate("c"), await store.rotate("d")]
    expect((await migrate()).stderr).toMatch(/a was revoked[^]*c was rotated/)
    expect(await store.apiKeys()).toEqual({ c: c.api_key, d: d.api_key, own: own.api_key })
    expect((await store.operations()).filter((name) => name === "migrate")).toHaveLength(2)
  })
})
