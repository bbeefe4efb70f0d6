import * as Schema from "effect/Schema"

export const Role = Schema.Literals(["viewer", "member", "administrator"])
export type Role = typeof Role.Type

export type Access = "read" | "write"

/** Who is calling and with which rights. The name is the identity, and survives key rotation. */
export interface Caller {
  readonly name: string
  readonly role: Role
  readonly scopes: ReadonlySet<string>
  /** The clusters that the caller is confined to, if any. */
  readonly clusters?: ReadonlySet<string> | undefined
}

/** Whether the caller's own rights suffice. Read-only mode is the service's, and is checked apart. */
export const may = (caller: Caller, scope: string, access: Access): boolean =>
  caller.scopes.has(scope) && (access === "read" || caller.role !== "viewer")
