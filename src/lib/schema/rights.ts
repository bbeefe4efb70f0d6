// The names of roles and scopes, which settings, keys and tokens share.
import * as Schema from "effect/Schema"

export const Role = Schema.Literals(["viewer", "member", "administrator"])
export type Role = typeof Role.Type

export const AccessScope = Schema.Literals([
  "monitoring",
  "publish",
  "manage",
  "mailbox",
  "rocketmq:read",
  "rocketmq:diagnose",
  "rocketmq:plan",
  "rocketmq:messages",
])
export type AccessScope = typeof AccessScope.Type
