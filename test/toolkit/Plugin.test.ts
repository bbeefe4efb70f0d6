import { rmSync } from "node:fs"
import { join } from "node:path"
import { Context, Effect, Layer, Schema } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { describe, expect, it, onTestFinished } from "vitest"
import { checkDeclarations, withBuiltIn } from "../../src/cli/plugins.ts"
import {
  Buckets,
  Catalog,
  Field,
  Http,
  Lag,
  Plugin,
  Route,
  SettingsTable,
  Sqlite,
  Tool,
  Toolset,
} from "../../src/index.ts"
import { startApp, tempFolder } from "../support/app.ts"
import { runCli } from "../support/process.ts"

const start = async (plugin, settings) => {
  const app = await startApp({ layer: plugin, settings })
  onTestFinished(app.stop)
  const get = (path, secret = app.secret) =>
    fetch(new URL(path, app.url), { headers: secret ? { authorization: `Bearer ${secret}` } : {} })
  return { ...app, get }
}

const folder = () => {
  const path = tempFolder()
  onTestFinished(() => rmSync(path, { recursive: true }))
  return path
}

const table = SettingsTable.make("shop", { greeting: Field.withDefault(Schema.String, "hello", "A word.") })
const greet = Tool.make({
  name: "greet",
  description: "Greets.",
  scope: "shop:read",
  access: "read",
  input: Schema.Struct({}),
  output: Schema.Struct({ greeting: Schema.String }),
  handler: () => table.read,
})
const layer = Catalog.add(Toolset.make({ name: "shop", description: "A shop.", tools: [greet] }))
const scopes = [{ name: "shop:read", description: "Looking.", isDefault: true }]
const shop = { name: "shop", settings: [table], scopes, layer }

describe("a plugin's scope", () => {
  it("guards its tools, and is given to new keys and administrators", async () => {
    const app = await start(Plugin.make(shop), { shop: { greeting: "hi" } })
    const viewer = await app.createKey({ name: "viewer" })
    const other = await app.createKey({ name: "other", scopes: ["monitoring"] })
    for (const secret of [app.secret, viewer.api_secret])
      expect((await app.callTool("greet", {}, { secret })).structuredContent).toEqual({ greeting: "hi" })
    expect(await app.toolNames({ secret: other.api_secret })).not.toContain("greet")
  })

  it("locks no key out once the plugin is gone", async () => {
    const data_dir = folder()
    const before = await startApp({ layer: Plugin.make(shop), settings: { data_dir } })
    const both = await before.createKey({ name: "both", scopes: ["shop:read", "monitoring"] })
    const only = await before.createKey({ name: "only", scopes: ["shop:read"] })
    await before.stop()

    const after = await start(undefined, { data_dir })
    expect(await after.toolNames({ secret: both.api_secret })).toContain("broker_status")
    expect((await after.get("/metrics", only.api_secret)).status).toBe(403)
    expect((await runCli(["keys", "list", "--data-dir", data_dir])).stdout).toContain("shop:read,monitoring")
  })
})

describe("the start stops", () => {
  const withoutParams = {
    method: "GET",
    path: "/stock/{item}",
    scope: "shop:read",
    toolset: { name: "shop" },
  }
  const source = { broker: "shop", scope: "shop:lag", list: () => Effect.never, measure: () => Effect.never }
  it.each([
    [{ scopes: [] }, /the tool greet needs the scope "shop:read", which no plugin declares/],
    [{ layer: Lag.add(source) }, /the lag source shop needs the scope "shop:lag"/],
    [{ layer: Layer.merge(layer, Layer.fresh(layer)) }, /two tools are named greet/],
    [
      { layer: Catalog.add(Toolset.make({ name: "a", tools: [{ ...greet, name: "a b" }] })) },
      /"a b" needs a name/,
    ],
    [{ routes: [Route.make(withoutParams)] }, /GET \/stock\/\{item\} needs one entry in params/],
    [
      { serveLayer: Layer.effectDiscard(Buckets.use(({ open }) => open("keys", Schema.Json))) },
      /shop must declare the bucket "keys"/,
    ],
    [{ settings: [], layer: Layer.effectDiscard(table.read) }, /no plugin declares the table \[shop\]/],
  ])("on a mistake in a plugin: %#", async (mistake, message) => {
    await expect(startApp({ layer: Plugin.make({ ...shop, ...mistake }) })).rejects.toThrow(message)
  })

  it.each([
    [{ name: "nats" }, 'two plugins are named "nats"'],
    [{ settings: [SettingsTable.make("http", {})] }, 'two settings tables are named "http"'],
    [{ flags: [{ name: "port", setting: "shop.port" }] }, 'two flags are named "port"'],
    [{ scopes: [{ name: "mailbox" }] }, 'two scopes are named "mailbox"'],
    [{ buckets: { keys: {} } }, 'two buckets are named "keys"'],
    [{ buckets: { "shop.notes": {} } }, `"shop.notes" can't name one of the buckets`],
    [{ scopes: [{ name: "a,b" }] }, `"a,b" can't name one of the scopes`],
    [{ flags: [{ name: "hi", setting: "shop.greetign" }] }, "the flag --hi sets shop.greetign"],
  ])("on a name that is taken or malformed: %#", (clash, message) => {
    const plugins = withBuiltIn([Plugin.make({ ...shop, ...clash })])
    expect(() => Effect.runSync(checkDeclarations(plugins, []))).toThrow(message)
  })
})

it("a plugin that is off loads nothing and lists nothing", async () => {
  const never = Plugin.lazy(() => Promise.reject(new Error("loaded")))
  const app = await start(Plugin.make({ ...shop, layer: never, isEnabled: () => false }))
  expect(await app.toolNames()).not.toContain("greet")
})

describe("a plugin's route", () => {
  it("needs a key unless it is public, and takes no writes past the pipeline", async () => {
    const whoAmI = Http.withCaller((_, caller) => Effect.succeed(HttpServerResponse.text(caller.name)))
    const serveLayer = HttpRouter.use((router) =>
      Effect.all([
        router.add("*", "/shop/till", HttpServerResponse.text("money")),
        router.add("GET", "/shop/me", whoAmI),
        Http.addPublicRoute("GET", "/shop/window", HttpServerResponse.text("open")),
      ]),
    )
    const app = await start(Plugin.make({ name: "shop", serveLayer }))
    expect((await app.get("/shop/till", null)).status).toBe(401)
    expect((await app.get("/shop/till", "wrong")).status).toBe(401)
    expect(await (await app.get("/shop/till")).text()).toBe("money")
    const write = { method: "POST", headers: { authorization: `Bearer ${app.secret}` } }
    expect((await fetch(new URL("/shop/till", app.url), write)).status).toBe(405)
    expect(await (await app.get("/shop/me")).text()).toBe(app.keyName)
    expect(await (await app.get("/shop/window", null)).text()).toBe("open")
  })

  it("under /api/v5 is a tool too, with the services of the plugin's Layer", async () => {
    const Stock = Context.Service("Stock")
    const route = Route.make({
      method: "GET",
      path: "/stock/{item}",
      description: "Counts.",
      scope: "shop:read",
      toolset: { name: "shop", description: "A shop." },
      params: { item: Schema.String },
      success: Schema.Int,
      handler: ({ item }) => Stock.useSync((stock) => stock[item]),
    })
    const app = await start(
      Plugin.make({ ...shop, layer: Layer.succeed(Stock, { tea: 7 }), routes: [route] }),
    )
    const other = await app.createKey({ name: "other", scopes: ["monitoring"] })
    expect(await (await app.get("/api/v5/stock/tea")).json()).toBe(7)
    expect((await app.get("/api/v5/stock/tea", other.api_secret)).status).toBe(403)
    expect((await app.callTool("get_api_v5_stock_by_item", { item: "tea" })).content[0].text).toBe("7")
  })
})

it("a plugin's tables get each migration once, and a newer format is refused", async () => {
  const settings = { data_dir: join(folder(), "data") }
  const steps = ["CREATE TABLE shop (n); INSERT INTO shop VALUES (1)", "UPDATE shop SET n = n + 1"]
  const rowsWith = async (migrations) => {
    const plugin = Plugin.make({ name: "shop", state: { migrations, sqlite: Layer.empty } })
    const app = await startApp({ layer: plugin, settings })
    const rows = (await app.run(Sqlite)).database.prepare("SELECT n FROM shop").all()
    await app.stop()
    return rows
  }
  expect(await rowsWith(steps.slice(0, 1))).toEqual([{ n: 1 }])
  expect(await rowsWith(steps)).toEqual([{ n: 2 }])
  expect(await rowsWith(steps)).toEqual([{ n: 2 }])
  await expect(rowsWith(steps.slice(0, 1))).rejects.toThrow(/shop tables have format 2 .* upgrade mqdesk/)
})
