// Every bucket that this program knows, and each plugin's share of them.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Mark } from "../access/FirstKey.ts"
import { RevokedKey } from "../access/revocations.ts"
import { StoredKey } from "../access/StoredKey.ts"
import { StartupError } from "../lib/StartupError.ts"
import { endedSessions } from "../mcp/Sessions.ts"
import { Buckets } from "../store/Buckets.ts"
import type { BucketDeclaration, BucketDeclarations, Plugin } from "../toolkit/Plugin.ts"

export const LedgerEntry = Schema.Literals(["publishing", "done"])

const coreBuckets: BucketDeclarations = {
  keys: { schema: async () => StoredKey },
  revoked_keys: { schema: async () => RevokedKey },
  marks: { schema: async () => Mark },
  oauth_issuers: { schema: async () => Schema.String },
  secrets: { schema: async () => Schema.Uint8ArrayFromBase64 },
  migration: { schema: async () => LedgerEntry },
  [endedSessions.name]: { schema: async () => Schema.Boolean, lifetime: endedSessions.lifetime },
}

export const declaredBuckets = (
  plugins: ReadonlyArray<Plugin>,
): ReadonlyArray<readonly [string, BucketDeclaration]> =>
  [coreBuckets, ...plugins.map(({ buckets }) => buckets)].flatMap((each) => Object.entries(each))

/** Lets a plugin open only the buckets that it declares, with their declared lifetimes. */
export const bucketsOf = (plugin: Plugin): Layer.Layer<Buckets, never, Buckets> =>
  Layer.effect(
    Buckets,
    Effect.map(Buckets, (all) => ({
      open: (name, schema, options) => {
        const declared = Object.hasOwn(plugin.buckets, name) ? plugin.buckets[name] : undefined
        const lifetime = declared?.lifetime
        if (declared !== undefined && options?.lifetime === undefined)
          return all.open(name, schema, { ...options, ...(lifetime !== undefined && { lifetime }) })
        const message = `the plugin ${plugin.name} must declare the bucket "${name}", with any lifetime, in its buckets`
        return Effect.die(new StartupError({ message }))
      },
    })),
  )
