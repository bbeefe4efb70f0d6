import * as Context from "effect/Context"
import * as DateTime from "effect/DateTime"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { nearest, quote } from "../lib/schema/nearest.ts"
import { Buckets } from "../store/Buckets.ts"
import type { StoreError } from "../store/StoreError.ts"
import { AuditLog } from "./audit/AuditLog.ts"
import { auditCommand } from "./audit/command.ts"
import { type KeyRequest, problemWith } from "./keyRequest.ts"
import { RevokedKey, unreadableRevocation, withRevoked } from "./revocations.ts"
import { Scopes } from "./Scopes.ts"
import { expiryOf, type IssuedKey, mint, StoredKey } from "./StoredKey.ts"

export class KeyError extends Schema.TaggedError<KeyError>()("KeyError", { message: Schema.String }) {}

const expiryAfter = (now: DateTime.Utc, expires: Duration.Duration | undefined) =>
  expires && { expires_at: DateTime.formatIso(DateTime.addDuration(now, expires)) }

const rightsOf = (
  { scopes, clusters, allow = [], agents = [], ...request }: KeyRequest,
  defaults: ReadonlyArray<string>,
) => {
  const role = request.role ?? (scopes === undefined ? "viewer" : "member")
  return {
    role,
    scopes: scopes ?? (role === "administrator" ? null : defaults),
    clusters: clusters ?? null,
    ...(allow.length > 0 && { allow }),
    ...(agents.length > 0 && { agents }),
  }
}

const make = Effect.gen(function* () {
  const rights = yield* Scopes
  const audit = yield* AuditLog
  const bucket = yield* (yield* Buckets).open("keys", StoredKey)
  const revoked = yield* (yield* Buckets).open("revoked_keys", RevokedKey, {
    ifUnreadable: () => unreadableRevocation,
  })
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

  const create = Effect.fnUntraced(function* (request: KeyRequest) {
    const { name } = request
    const message = problemWith(request, rights, yield* list)
    if (message !== undefined) return yield* new KeyError({ message })
    const { stored, issued } = mint(name)
    // 0.1.0 kept nothing of a revoked key, and its keys owned things by their name.
    const owner = request.inherit
      ? ((yield* revoked.get(name))?.value.owner ?? name)
      : `${stored.api_key}/${name}`
    const now = yield* DateTime.now
    if (
      yield* bucket.create(name, {
        name,
        ...stored,
        ...rightsOf(request, rights.defaults),
        owner,
        created_at: DateTime.formatIso(now),
        ...expiryAfter(now, request.expires),
      })
    )
      return issued
    return yield* new KeyError({
      message: `a key named "${name}" exists. \`mqdesk keys rotate ${name}\` gives it a new secret.`,
    })
  })

  const rotate = Effect.fnUntraced(function* (name: string, expires?: Duration.Duration) {
    while (true) {
      const current = yield* bucket.get(name)
      if (current === undefined) return yield* missing(name)
      const { stored, issued } = mint(name)
      const now = yield* DateTime.now
      const next = {
        ...current.value,
        ...stored,
        rotated_at: DateTime.formatIso(now),
        ...expiryAfter(now, expires),
      }
      if (expiryOf(next) <= DateTime.toEpochMillis(now))
        return yield* new KeyError({ message: `the key "${name}" has expired; pass --expires to renew it` })
      if (yield* bucket.update(name, next, current.revision)) return issued
    }
  })

  const revoke = Effect.fnUntraced(function* (name: string) {
    const current = yield* bucket.get(name)
    // A record that can't be read is revoked too, and then nothing is known of its key.
    if (current === undefined)
      return (yield* bucket.remove(name))
        ? yield* revoked.put(name, unreadableRevocation)
        : yield* missing(name)
    yield* revoked.put(name, withRevoked((yield* revoked.get(name))?.value, current.value))
    yield* bucket.remove(name)
  })

  // A key's name is no tool argument, and its record would say nothing without it.
  const audited = <A, E>(verb: string, name: string, change: Effect.Effect<A, E>) =>
    auditCommand(audit, { operation: `keys ${verb}`, targets: [name.slice(0, 128)] }, change)

  return Keys.of({
    create: (request) => audited("create", request.name, create(request)),
    rotate: (name, expires) => audited("rotate", name, rotate(name, expires)),
    revoke: (name) => audited("revoke", name, revoke(name)),
    list,
    revision: bucket.revision,
  })
})

export class Keys extends Context.Service<
  Keys,
  {
    readonly create: (request: KeyRequest) => Effect.Effect<IssuedKey, KeyError | StoreError>
    /** The key keeps its expiry, unless `expires` gives it a new one. */
    readonly rotate: (
      name: string,
      expires?: Duration.Duration,
    ) => Effect.Effect<IssuedKey, KeyError | StoreError>
    readonly revoke: (name: string) => Effect.Effect<void, KeyError | StoreError>
    readonly list: Effect.Effect<ReadonlyArray<StoredKey>, StoreError>
    /** Rises with every change to any key. */
    readonly revision: Effect.Effect<number, StoreError>
  }
>()("mqdesk/access/Keys") {
  static readonly layer: Layer.Layer<Keys, StoreError, Scopes | AuditLog | Buckets> = Layer.effect(Keys, make)
}
