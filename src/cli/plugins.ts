// The plugins of one program: the built-in ones, and any that its author adds.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as app from "../app.ts"
import { declaredScopes } from "../config/scopes.ts"
import { coreSettingNames } from "../config/Settings.ts"
import { firstRepeated } from "../lib/firstRepeated.ts"
import { StartupError } from "../lib/StartupError.ts"
import * as Plugin from "../toolkit/Plugin.ts"
import { declaredBuckets } from "./buckets.ts"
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

/** What a name must look like to work in a flag, a token, an environment variable and either store. */
const grammars: Readonly<Record<string, RegExp>> = {
  plugins: /^[\w-]+$/,
  "settings tables": /^[a-z\d]+(_[a-z\d]+)*$/,
  scopes: /^[\w.:/-]+$/,
  buckets: /^[\w-]{1,64}$/,
}

const namingProblem = (kind: string, names: ReadonlyArray<string>) => {
  const malformed = names.find((name) => grammars[kind]?.test(name) === false)
  if (malformed !== undefined)
    return `"${malformed}" can't name one of the ${kind}; it must match ${grammars[kind]}`
  const repeated = firstRepeated(names)
  return repeated && `two ${kind} are named "${repeated}"; rename your plugin's`
}

const flagProblem = ({ settings }: Plugin.Plugin, { name, setting }: Plugin.Flag) => {
  const [table, key = ""] = setting.split(".")
  return settings.some((each) => each.name === table && each.keys.includes(key))
    ? undefined
    : `the flag --${name} sets ${setting}, which is in none of its plugin's settings`
}

/** Fails on a declaration that would otherwise go wrong later, or for another plugin. */
export const checkDeclarations = (plugins: Plugins, commands: ReadonlyArray<string>) => {
  const names = {
    plugins: plugins.map(({ name }) => name),
    "settings tables": [
      ...coreSettingNames,
      ...plugins.flatMap(({ settings }) => settings.map(({ name }) => name)),
    ],
    flags: flagNames(plugins),
    scopes: ["any", ...declaredScopes(plugins).map(({ name }) => name)],
    buckets: declaredBuckets(plugins).map(([name]) => name),
    commands,
  }
  const message = [
    ...Object.entries(names).map(([kind, taken]) => namingProblem(kind, taken)),
    ...plugins.flatMap((plugin) => plugin.flags.map((flag) => flagProblem(plugin, flag))),
  ].find((problem) => problem !== undefined)
  return message === undefined ? Effect.void : Effect.fail(new StartupError({ message }))
}
