import * as Effect from "effect/Effect"
import { Scopes } from "../../src/access/Scopes.ts"
import { serveLayer } from "../../src/cli/layers.ts"
import { builtIn } from "../../src/cli/plugins.ts"
import * as Config from "../../src/config/load.ts"
import type { View } from "../../src/runtime/View.ts"
import { Views } from "../../src/runtime/Views.ts"
import { temporaryFolder } from "./cleanup.ts"

const operatorsView = Effect.gen(function* () {
  const { operator } = yield* Scopes
  return (yield* Views).of({ caller: operator, options: { toolsets: "all" } })
})

/** What the operator sees of a service with every plugin on. No outside broker is running. */
export const wholeCatalog = (): Promise<View> => {
  const sources = [
    { origin: "wholeCatalog", values: { data_dir: temporaryFolder("catalog"), http: { port: 0 } } },
    ...builtIn.map(({ name, referenceSettings = {} }) => ({ origin: name, values: referenceSettings })),
  ]
  const settings = Effect.runSync(Config.resolve(builtIn, sources))
  return Effect.runPromise(Effect.provide(operatorsView, serveLayer(settings, builtIn)))
}
