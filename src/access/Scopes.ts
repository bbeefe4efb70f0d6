import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { declaredScopes, defaultScopes } from "../config/scopes.ts"
import { StartupError } from "../lib/StartupError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import type { Namespace } from "../toolkit/Confinement.ts"
import type { Plugin } from "../toolkit/Plugin.ts"

/** The name under which `operator_key` calls. No key may take it. */
export const operatorName = "operator"

/** The rights that the core and this program's plugins declare. */
export class Scopes extends Context.Service<
  Scopes,
  {
    readonly declared: ReadonlySet<string>
    /** Those of a key that is made with no options. */
    readonly defaults: ReadonlyArray<string>
    /** What keys can be confined to, by plugin. */
    readonly namespaces: ReadonlyMap<string, Namespace>
    /** A caller with every right. */
    readonly operator: Caller
    /** Fails if the scope is not declared. `user` names what asks for it. */
    readonly require: (scope: string, user: string) => Effect.Effect<void, StartupError>
  }
>()("mqdesk/access/Scopes") {
  static readonly layer = (plugins: ReadonlyArray<Plugin>) => {
    const declared = new Set(declaredScopes(plugins).map(({ name }) => name))
    const undeclared = (scope: string, user: string) =>
      new StartupError({
        message: `${user} needs the scope "${scope}", which no plugin declares. Add it to the plugin's scopes, or use one of ${[...declared].join(", ")}.`,
      })
    return Layer.succeed(Scopes, {
      declared,
      defaults: defaultScopes(plugins),
      namespaces: new Map(
        plugins.flatMap(({ namespace }) => (namespace ? [[namespace.plugin, namespace]] : [])),
      ),
      operator: { name: operatorName, owner: operatorName, role: "administrator", scopes: declared },
      require: (scope, user) => (declared.has(scope) ? Effect.void : Effect.fail(undeclared(scope, user))),
    })
  }
}
