// What a subcommand of `mqdesk` is written with.
import * as Flag from "effect/cli/Flag"
import * as Console from "effect/Console"
import type * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import type { StartupError } from "../lib/StartupError.ts"
import type { Buckets, KeyDirectory, Settings, StoreError } from "./core.ts"

/** What one flag set, if it was given. */
export type Given = Option.Option<{
  readonly origin: string
  readonly values: Readonly<Record<string, unknown>>
}>

/** The parsed flags that stand for settings. */
export interface SettingsInput {
  readonly config: Option.Option<string>
  readonly settings: ReadonlyArray<Given>
}

type CoreState = Settings | Buckets | KeyDirectory

/** `Stored` is the services of the plugin's own state. */
export interface CommandLine<Stored> {
  /** `--config`, `--data-dir` and `--store`. Spread it into a command's flags. */
  readonly stateInput: {
    readonly config: Flag.Flag<Option.Option<string>>
    readonly settings: ReadonlyArray<Flag.Flag<Given>>
  }
  /**
   * Runs a command on the service's state, whether or not the service is running. A folder with no data is
   * refused, unless the command `mayBeFirst` to use it.
   */
  readonly withState: <A, E>(
    input: SettingsInput,
    command: Effect.Effect<A, E, CoreState | Stored>,
    options?: { readonly mayBeFirst?: boolean },
  ) => Effect.Effect<A, E | StartupError | StoreError>
  /** Like `withState`, for a command that changes something. It runs once its audit record is durable. */
  readonly changeState: <A, E>(
    input: SettingsInput,
    change: { readonly operation: string; readonly targets: ReadonlyArray<string> },
    command: Effect.Effect<A, E, CoreState | Stored>,
  ) => Effect.Effect<A, E | StartupError | StoreError>
}

export const jsonFlag = Flag.Boolean("json").pipe(Flag.withDescription("Print JSON"), Flag.withDefault(false))

/** Prints rows as aligned columns, or as JSON. */
export const printRows = (
  rows: ReadonlyArray<object>,
  json: boolean,
  ifNone: string,
): Effect.Effect<void> => {
  if (json) return Console.log(JSON.stringify(rows))
  if (rows[0] === undefined) return Console.log(ifNone)
  const heading = Object.keys(rows[0]).map((column) => column.toUpperCase())
  const lines = [heading, ...rows.map((row) => Object.values(row).map((cell) => String(cell ?? "-")))]
  const widths = heading.map((_, column) =>
    lines.reduce((widest, line) => Math.max(widest, line[column]?.length ?? 0), 0),
  )
  const pad = (line: ReadonlyArray<string>) => line.map((cell, column) => cell.padEnd(widths[column] ?? 0))
  return Console.log(lines.map((line) => pad(line).join("  ").trimEnd()).join("\n"))
}
