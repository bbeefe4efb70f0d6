import * as Effect from "effect/Effect"
import { natsFix, probeNats } from "../../../lib/nats/check.ts"
import * as Check from "../../../toolkit/Check.ts"
import { mq9Settings } from "./settings.ts"

export const checkMq9 = Effect.flatMap(mq9Settings.read, (settings) =>
  settings.url === undefined ? Check.none : Check.make("mq9", natsFix("mq9"), probeNats("mq9", settings)),
)
