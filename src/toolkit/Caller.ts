import { AccessScope, Role } from "../lib/schema/rights.ts"

export { AccessScope, Role }

export type Access = "read" | "write"

/** Who is calling and with which rights. The name is the identity, and survives key rotation. */
export interface Caller {
  readonly name: string
  readonly role: Role
  readonly scopes: ReadonlySet<AccessScope>
  /** The clusters that the caller is confined to, if any. */
  readonly clusters?: ReadonlySet<string> | undefined
}

export const operator: Caller = {
  name: "operator",
  role: "administrator",
  scopes: new Set(AccessScope.literals),
}

/** Whether the caller's own rights suffice. Read-only mode is the service's, and is checked apart. */
export const may = (caller: Caller, scope: AccessScope, access: Access): boolean =>
  caller.scopes.has(scope) && (access === "read" || caller.role !== "viewer")
