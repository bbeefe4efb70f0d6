import { TestClock } from "effect/testing"
import { connectAsync } from "mqtt"
import { expect, it, onTestFinished } from "vitest"
import { settingsFor, startApp } from "../support/app.ts"
import { describeWithStoreSettings } from "../support/stores.ts"

const operator_key = "chosen-by-a-person"
const [badCredentials, unavailable] = [4, 3]

const start = async (settings) => {
  const app = await startApp({
    settings: { ...settings, operator_key, limits: { failed_logins_per_minute: 2 } },
    services: TestClock.layer(),
  })
  onTestFinished(app.stop)
  const status = async (secret) =>
    (await app.post({ jsonrpc: "2.0", id: 1, method: "ping" }, { secret })).status
  const connect = (username, password) =>
    connectAsync(app.mqttUrl, { username, password, reconnectPeriod: 0 })
  const connack = (username, password) =>
    connect(username, password).then(
      (client) => client.endAsync().then(() => 0),
      (error) => error.code,
    )
  return { ...app, status, connect, connack, pass: (time) => app.run(TestClock.adjust(time)) }
}

describeWithStoreSettings("wrong credentials", (emptyStore) => {
  it("lock the operator key out for a while, even where it worked before, and never an API key", async () => {
    const app = await start((await emptyStore()).settings)
    const statuses = []
    for (const secret of [operator_key, "a", "b", "c", operator_key, app.secret])
      statuses.push(await app.status(secret))
    expect(statuses).toEqual([200, 401, 401, 429, 429, 200])
    await app.pass("30 seconds")
    expect(await app.status(operator_key)).toBe(200)
  })
})

it("counts wrong MQTT keys and passwords together with those of HTTP", async () => {
  const app = await start()
  const created = await fetch(
    new URL("/api/v5/authentication/password_based:built_in_database/users", app.url),
    {
      method: "POST",
      headers: { authorization: `Bearer ${app.secret}` },
      body: JSON.stringify({ user_id: "ada", password: "right" }),
    },
  )
  expect([created.ok, await app.connack("ada", "right")]).toEqual([true, 0])
  const guesses = await Promise.all(["a", "b", "c"].map((guess) => app.connack("ada", guess)))
  expect(guesses.toSorted()).toEqual([unavailable, badCredentials, badCredentials])
  expect(await app.connack("ada", "right")).toBe(unavailable)
  expect(await app.connack("anyone", operator_key)).toBe(unavailable)
  expect(await app.status(operator_key)).toBe(429)
  expect(await app.connack(app.keyName, app.secret)).toBe(0)
})

it("neither counts nor throttles the rechecks of connected clients", async () => {
  const app = await start()
  const key = await app.createKey({ name: "device", scopes: ["publish"] })
  const [operator, device] = [
    await app.connect("x", operator_key),
    await app.connect("device", key.api_secret),
  ]
  onTestFinished(() => operator.endAsync())
  await app.revokeKey("device")
  await app.pass("1 second")
  await expect.poll(() => device.connected).toBe(false)
  expect([await app.status("a"), await app.status("b"), await app.status("c")]).toEqual([401, 401, 429])
  await app.pass("1 second")
  await operator.publishAsync("still/here", "x", { qos: 1 })
})

it("refuses a short operator key, without quoting it", () => {
  expect(() => settingsFor({ operator_key: "hunter2" })).toThrow(
    /^(?!.*hunter2).*operator_key.*16 characters/s,
  )
})
