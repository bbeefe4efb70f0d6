import * as Effect from "effect/Effect"
import { operator } from "../../src/toolkit/Caller.ts"
import * as App from "../../src/app.ts"
import { Catalog } from "../../src/runtime/Catalog.ts"
import type { View } from "../../src/runtime/View.ts"
import * as Config from "../../src/config/load.ts"
import { temporaryFolder } from "./cleanup.ts"
import { freePort } from "./ports.ts"

/** What the operator sees of a service with every toolset on. No outside broker is running. */
export const wholeCatalog = async (): Promise<View> => {
  const values = {
    data_dir: temporaryFolder("catalog"),
    http: { port: 0 },
    mqtt: { port: 0 },
    nats: { url: `nats://127.0.0.1:${await freePort()}` },
    rocketmq: { clusters: { main: { nameservers: `127.0.0.1:${await freePort()}` } }, change_planning: true },
  }
  const settings = Effect.runSync(Config.resolve([{ origin: "wholeCatalog", values }]))
  const view = Catalog.useSync((catalog) => catalog.view({ caller: operator, options: { toolsets: "all" } }))
  return Effect.runPromise(Effect.provide(view, App.layer(settings)))
}
