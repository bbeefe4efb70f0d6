import type { Aedes } from "aedes"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { RestApi } from "../../../toolkit/rest/RestApi.ts"
import { Access, enforceAccess } from "./access.ts"
import { authorize } from "./authorize.ts"
import { Bans } from "./Bans.ts"
import { Retained } from "./Retained.ts"
import { banRoutes } from "./routes/guardBans.ts"
import { retainedRoutes } from "./routes/guardRetained.ts"
import { ruleRoutes } from "./routes/guardRules.ts"
import { userRoutes } from "./routes/guardUsers.ts"
import { Rules } from "./Rules.ts"
import { openStore } from "./store.ts"
import { Users } from "./Users.ts"

const state = Layer.mergeAll(Bans.layer, Users.layer, Rules.layer, Retained.layer)

const guardRoutes = [...banRoutes, ...userRoutes, ...ruleRoutes, ...retainedRoutes]

/** Loads the stored bans, users, rules and retained messages, applies them to the broker and serves their routes. */
export const guard = Effect.fnUntraced(function* (broker: Aedes) {
  const restApi = yield* RestApi
  const services = yield* Layer.build(state)
  return yield* Effect.gen(function* () {
    const store = yield* openStore(broker)
    const access = yield* enforceAccess(broker, store)
    yield* authorize(broker, access)
    yield* Effect.provideService(
      restApi.serve<Access | Bans | Users | Rules | Retained>(guardRoutes),
      Access,
      access,
    )
    return { store, access, retained: yield* Retained }
  }).pipe(Effect.provideContext(services))
})
