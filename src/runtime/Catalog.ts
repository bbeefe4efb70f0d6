import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { Caller } from "../toolkit/Caller.ts"
import { Settings } from "../config/Settings.ts"
import type { Client } from "../toolkit/Call.ts"
import type { Toolset } from "../toolkit/Toolset.ts"
import * as View from "./View.ts"

const mostViewsPerCaller = 32

/** Every registered toolset. Listing, permissions and dispatch all read it. */
export class Catalog extends Context.Service<
  Catalog,
  {
    /** Serves a toolset until the Scope closes. */
    readonly register: <R>(toolset: Toolset<R>) => Effect.Effect<void, never, R | Scope.Scope>
    readonly view: (client: Pick<Client, "caller" | "options">) => View.View
  }
>()("mqdesk/catalog/Catalog") {
  static readonly layer = Layer.effect(
    Catalog,
    Effect.gen(function* () {
      const { mcp } = yield* Settings
      let registrations: ReadonlyArray<View.Registration> = []
      let views = new WeakMap<Caller, Map<string | undefined, View.View>>()

      const replace = (next: ReadonlyArray<View.Registration>) => {
        // Layers start concurrently, and clients cache lists, so the order must not depend on timing.
        const sortKey = ({ toolset }: View.Registration) => `${toolset.name} ${toolset.tools[0]?.name}`
        registrations = next.toSorted((a, b) => sortKey(a).localeCompare(sortKey(b), "en"))
        views = new WeakMap()
      }

      const register = Effect.fnUntraced(function* <R>(toolset: Toolset<R>) {
        const names = new Set<string>()
        for (const { name } of [...registrations.flatMap((other) => other.toolset.tools), ...toolset.tools]) {
          if (names.has(name)) return yield* Effect.die(new Error(`two tools are named ${name}`))
          names.add(name)
        }
        const services = Context.omit(Scope.Scope)(yield* Effect.context<R>()) as Context.Context<unknown>
        const registration = { toolset, services }
        replace([...registrations, registration])
        yield* Effect.addFinalizer(() =>
          Effect.sync(() => replace(registrations.filter((other) => other !== registration))),
        )
      })

      const view: Catalog["Service"]["view"] = ({ caller, options: { toolsets } }) => {
        let known = views.get(caller)
        const cached = known?.get(toolsets)
        if (cached !== undefined) return cached
        if (known === undefined || known.size >= mostViewsPerCaller) views.set(caller, (known = new Map()))
        const made = View.make(registrations, caller, toolsets, mcp.read_only)
        known.set(toolsets, made)
        return made
      }

      return { register, view }
    }),
  )

  /** A Layer that serves the toolset, and needs whatever its handlers need. */
  static readonly add = <R>(
    toolset: Toolset<R>,
  ): Layer.Layer<never, never, Catalog | Exclude<R, Scope.Scope>> =>
    Layer.effectDiscard(Catalog.use((catalog) => catalog.register(toolset)))
}
