import { hash, randomBytes } from "node:crypto"
import * as Context from "effect/Context"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { nearest, quote } from "../lib/schema/nearest.ts"
import { Buckets } from "../store/Buckets.ts"
import type { StoreError } from "../store/StoreError.ts"
import { Role } from "../toolkit/Caller.ts"
import { operatorName, Scopes } from "./Scopes.ts"

export const StoredKey = Schema.Struct({
  name: Schema.String,
  api_key: Schema.String,
  secret_sha256: Schema.String,
  role: Role,
  /** Null for every scope, those that a later version adds included. One that no plugin declares grants nothing. */
  scopes: Schema.NullOr(Schema.Array(Schema.String)),
  clusters: Schema.NullOr(Schema.Array(Schema.String)),
  created_at: Schema.String,
})
export type StoredKey = typeof StoredKey.Type

export interface IssuedKey {
  readonly name: string
  readonly api_key: string
  readonly api_secret: Redacted.Redacted
}

export interface KeyRequest {
  readonly name: string
  readonly role?: Role | undefined
  readonly scopes?: ReadonlyArray<string> | undefined
  readonly clusters?: ReadonlyArray<string> | undefined
}

export class KeyError extends Schema.TaggedError<KeyError>()("KeyError", { message: Schema.String }) {}

// A secret has 256 random bits, so a fast hash protects it as well as a slow one would.
export const digest = (secret: string): Buffer => hash("sha256", secret, "buffer")

/** A secret names its key, so that a bearer is found without searching by anything secret. */
export const apiKeyOf = (secret: string): string => secret.slice(4, 20)

const mint = (name: string) => {
  const api_key = randomBytes(8).toString("hex")
  const secret = `mqd_${api_key}_${randomBytes(32).toString("hex")}`
  return {
    stored: { api_key, secret_sha256: digest(secret).toString("hex") },
    issued: { name, api_key, api_secret: Redacted.make(secret) },
  }
}

export class Keys extends Context.Service<
  Keys,
  {
    readonly create: (request: KeyRequest) => Effect.Effect<IssuedKey, KeyError | StoreError>
    readonly rotate: (name: string) => Effect.Effect<IssuedKey, KeyError | StoreError>
    readonly revoke: (name: string) => Effect.Effect<void, KeyError | StoreError>
    readonly list: Effect.Effect<ReadonlyArray<StoredKey>, StoreError>
    /** Rises with every change to any key. */
    readonly revision: Effect.Effect<number, StoreError>
  }
>()("mqdesk/access/Keys") {
  static readonly layer = Layer.effect(
    Keys,
    Effect.gen(function* () {
      const { declared, defaults } = yield* Scopes
      const bucket = yield* (yield* Buckets).open("keys", StoredKey)
      const list = Effect.map(bucket.entries, (entries) => entries.map((entry) => entry.value))

      const missing = Effect.fnUntraced(function* (name: string) {
        const [near] = nearest(
          name,
          (yield* list).map((key) => key.name),
          1,
        )
        const hint = near === undefined ? "`mqdesk keys list` shows the keys." : `Did you mean "${near}"?`
        return yield* new KeyError({ message: `there is no key named ${quote(name)}. ${hint}` })
      })

      const create = Effect.fnUntraced(function* ({ name, scopes, clusters, ...request }: KeyRequest) {
        if (!/^[A-Za-z0-9][\w.-]{0,63}$/.test(name)) {
          return yield* new KeyError({
            message:
              "a key's name has 1 to 64 letters, digits, dots, dashes or underscores, and starts with a letter or digit",
          })
        }
        if (name === operatorName) return yield* new KeyError({ message: `the name "${name}" is reserved` })
        // An inbox's address ignores case and punctuation, so `oauth.ada` would get that of `oauth:ada`.
        if (/^oauth([._-]|$)/i.test(name))
          return yield* new KeyError({ message: 'names whose first word is "oauth" are reserved for tokens' })
        const unknown = scopes?.find((scope) => !declared.has(scope))
        if (unknown !== undefined)
          return yield* new KeyError({
            message: `there is no scope ${quote(unknown)}; choose from ${[...declared].join(", ")}`,
          })
        const role = request.role ?? (scopes === undefined ? "viewer" : "member")
        const { stored, issued } = mint(name)
        const key = {
          name,
          ...stored,
          role,
          scopes: scopes ?? (role === "administrator" ? null : defaults),
          clusters: clusters ?? null,
          created_at: DateTime.formatIso(yield* DateTime.now),
        }
        if (yield* bucket.create(name, key)) return issued
        return yield* new KeyError({
          message: `a key named "${name}" exists. \`mqdesk keys rotate ${name}\` gives it a new secret.`,
        })
      })

      const rotate = Effect.fnUntraced(function* (name: string) {
        while (true) {
          const current = yield* bucket.get(name)
          if (current === undefined) return yield* missing(name)
          const { stored, issued } = mint(name)
          if (yield* bucket.update(name, { ...current.value, ...stored }, current.revision)) return issued
        }
      })

      const revoke = (name: string) =>
        Effect.flatMap(bucket.remove(name), (removed) => (removed ? Effect.void : missing(name)))

      return { create, rotate, revoke, list, revision: bucket.revision }
    }),
  )
}
