// The plugins of one program: the built-in ones, and any that its author adds.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as app from "../app.ts"
import { declaredScopes } from "../config/scopes.ts"
import { coreSettingNames } from "../config/Settings.ts"
import { firstRepeated } from "../lib/firstRepeated.ts"
import { StartupError } from "../lib/StartupError.ts"
import * as Plugin from "../toolkit/Plugin.ts"
import { flagNames } from "./settingsFlags.ts"

/** A plugin. One that declares nothing beside its Layer may be given as that Layer. */
export type Extension<E = never> = Plugin.Plugin | Layer.Layer<never, E | StartupError, Plugin.Services>

export type Plugins = ReadonlyArray<Plugin.Plugin>

export const builtIn: Plugins = Object.values(app)

export const withBuiltIn = (extensions: ReadonlyArray<Extension<unknown>>): Plugins => [
  ...builtIn,
  ...extensions.map((extension, index) =>
    Layer.isLayer(extension)
      ? Plugin.make({
          name: `extension${index + 1}`,
          layer: extension as Layer.Layer<never, unknown, Plugin.Services>,
        })
      : (extension as Plugin.Plugin),
  ),
]

/** Fails if two things that users refer to by name have the same one. */
export const checkNames = Effect.fnUntraced(function* (plugins: Plugins, commands: ReadonlyArray<string>) {
  const names = {
    plugins: plugins.map(({ name }) => name),
    "settings tables": [
      ...coreSettingNames,
      ...plugins.flatMap(({ settings }) => settings.map(({ name }) => name)),
    ],
    flags: flagNames(plugins),
    scopes: ["any", ...declaredScopes(plugins).map(({ name }) => name)],
    commands,
  }
  for (const [kind, taken] of Object.entries(names)) {
    const name = firstRepeated(taken)
    if (name !== undefined)
      return yield* new StartupError({ message: `two ${kind} are named "${name}"; rename your plugin's` })
  }
})
