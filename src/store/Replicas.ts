import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"

/** Short notices to the other replicas. Nothing is stored, so a replica that is cut off misses them. */
export class Replicas extends Context.Service<
  Replicas,
  {
    readonly publish: (topic: string, text: string) => Effect.Effect<void>
    readonly subscribe: (
      topic: string,
      onNotice: (text: string) => void,
    ) => Effect.Effect<void, never, Scope.Scope>
  }
>()("mqdesk/store/Replicas") {
  static readonly layerAlone = Layer.succeed(Replicas, {
    publish: () => Effect.void,
    subscribe: () => Effect.void,
  })
}
