import type { AccessScope, Plugin } from "../toolkit/Plugin.ts"

/** The core's own, which any plugin may use too. */
const coreScopes: ReadonlyArray<AccessScope> = [
  {
    name: "monitoring",
    description: "Status, lists, metrics and diagnosis. Never message bodies.",
    isDefault: true,
  },
  { name: "publish", description: "Message bodies; publishing, requesting and collecting." },
  { name: "manage", description: "Configuration, users, rules, traces and the audit log." },
]

export const declaredScopes = (plugins: ReadonlyArray<Plugin>): ReadonlyArray<AccessScope> => [
  ...coreScopes,
  ...plugins.flatMap((plugin) => plugin.scopes),
]

export const defaultScopes = (plugins: ReadonlyArray<Plugin>): ReadonlyArray<string> =>
  declaredScopes(plugins).flatMap(({ name, isDefault }) => (isDefault ? name : []))
