import * as Context from "effect/Context"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"

/** Opens when the service begins to stop, before anything is interrupted. */
export class Shutdown extends Context.Service<Shutdown, Latch.Latch>()("mqdesk/toolkit/Shutdown") {
  static readonly layer = Layer.effect(Shutdown, Latch.make())
}
