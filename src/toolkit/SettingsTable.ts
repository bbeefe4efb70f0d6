import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { section } from "../lib/schema/section.ts"
import { StartupError } from "../lib/StartupError.ts"
import { Settings } from "./core.ts"

/** A plugin's `[name]` table in `mqdesk.toml`, which `MQDESK_NAME__KEY` and its flags also set. */
export interface SettingsTable<A> {
  readonly name: string
  readonly schema: Schema.Top
  readonly keys: ReadonlyArray<string>
  /** This table's values among the loaded settings. */
  readonly from: (settings: Settings["Service"]) => A
  /** The same, from the running program's settings. */
  readonly read: Effect.Effect<A, never, Settings>
}

export type Values<Table> = Table extends SettingsTable<infer A> ? A : never

/** Users may leave the whole table out, so each field should be optional or have a default. */
export const make = <Fields extends Schema.Struct.Fields>(
  name: string,
  fields: Fields,
): SettingsTable<Schema.Struct.Type<Fields>> => {
  const from = (settings: Settings["Service"]) => {
    const tables: Readonly<Record<string, unknown>> = settings
    if (name in tables) return tables[name] as Schema.Struct.Type<Fields>
    throw new StartupError({
      message: `no plugin declares the table [${name}]; add it to the plugin's settings`,
    })
  }
  return { name, schema: section(fields), keys: Object.keys(fields), from, read: Effect.map(Settings, from) }
}
