import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { StartupError } from "../lib/StartupError.ts"
import type { Toolset } from "./Toolset.ts"

/** Where toolsets are registered. Listing, permissions and dispatch all read it. */
export class Catalog extends Context.Service<
  Catalog,
  {
    /** Serves a toolset until the Scope closes. Fails if a name is taken or a scope is not declared. */
    readonly register: <R>(toolset: Toolset<R>) => Effect.Effect<void, StartupError, R | Scope.Scope>
  }
>()("mqdesk/toolkit/Catalog") {
  /** A Layer that serves the toolset, and needs whatever its handlers need. */
  static readonly add = <R>(
    toolset: Toolset<R>,
  ): Layer.Layer<never, StartupError, Catalog | Exclude<R, Scope.Scope>> =>
    Layer.effectDiscard(Catalog.use((catalog) => catalog.register(toolset)))
}
