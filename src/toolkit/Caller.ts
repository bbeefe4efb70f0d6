import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { ToolError } from "./ToolError.ts"

export const Role = Schema.Literals(["viewer", "member", "administrator"])
export type Role = typeof Role.Type

export type Access = "read" | "write"

/** Whether the key or token that a caller came with still holds. */
export interface Standing {
  /** True while it is known to hold. It is cheap enough for every call. */
  readonly isTrusted: () => boolean
  /** Asks the source. It fails if the credentials have ended, or if that can't be told. */
  readonly confirm: Effect.Effect<void, ToolError>
}

export const confirmed = (standing: Standing | undefined): Effect.Effect<void, ToolError> =>
  standing === undefined || standing.isTrusted() ? Effect.void : standing.confirm

/** Who is calling and with which rights. */
export interface Caller {
  /** The key's name, or `oauth:` and a token's subject. */
  readonly name: string
  /**
   * What the caller owns things as. It survives rotation, and a later key of the same name has another.
   * `nameOfOwner` gives the name in it.
   */
  readonly owner: string
  readonly role: Role
  readonly scopes: ReadonlySet<string>
  /** The clusters that the caller is confined to, if any. */
  readonly clusters?: ReadonlySet<string> | undefined
  /** The patterns that the caller is confined to, by plugin, if any. */
  readonly allow?: ReadonlyMap<string, ReadonlyArray<string>> | undefined
  /** Absent for credentials that can't end while the process runs. */
  readonly standing?: Standing | undefined
}

/** An owner is a name behind a tag of 16 hex digits. Those that 0.1.0 stored have no tag. */
export const nameOfOwner = (owner: string): string => owner.replace(/^[0-9a-f]{16}\//, "")

/** Whether the caller's own rights suffice. Read-only mode is the service's, and is checked apart. */
export const may = (caller: Caller, scope: string, access: Access): boolean =>
  caller.scopes.has(scope) && (access === "read" || caller.role !== "viewer")
