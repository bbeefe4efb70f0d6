// Who took which agent name and which address. Each is taken by compare-and-set, so replicas agree on who was first.
import { hash } from "node:crypto"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { skeletonOf } from "../../../lib/lookAlike.ts"
import { Buckets, type Entry } from "../../../toolkit/core.ts"
import { unavailable } from "../MailboxError.ts"
import { makeWithNewName } from "../quota/names.ts"

export const Claim = Schema.Struct({
  owner: Schema.String,
  /** Null for an address that is no agent's inbox. */
  agent: Schema.NullOr(Schema.String),
  address: Schema.String,
})
export type Claim = typeof Claim.Type

/** The keys under which claims are stored. Names are hashed, since a skeleton can be far longer than its name. */
export const claimKey = {
  /** A name that belongs to the first key to use it. Its look-alikes have the same key. */
  ofName: (agent: string): string => `name ${hash("sha256", skeletonOf(agent), "base64url")}`,
  /** A name that a caller holds anyway. The claim only fixes its inbox. */
  ofGrant: (agent: string): string => `grant ${hash("sha256", agent, "base64url")}`,
  ofAddress: (address: string): string => `address ${address}`,
}

/** A claim that can't be read stays taken. Its owner is a token with no subject, which nobody has or can revoke. */
const unreadableClaim = (key: string): Claim => ({
  owner: "oauth:",
  agent: null,
  address: key.startsWith("address ") ? key.slice("address ".length) : "unreadable",
})

const make = Effect.gen(function* () {
  const bucket = yield* (yield* Buckets).open("mailbox_claims", Claim, { ifUnreadable: unreadableClaim })
  return {
    withNewName: yield* makeWithNewName(bucket),
    get: (key: string) => Effect.mapError(bucket.get(key), unavailable),
    /** Writes only if the entry is still `seen`, and says whether it did. */
    replace: (key: string, seen: Entry<Claim> | undefined, claim: Claim) =>
      Effect.mapError(
        seen ? bucket.update(key, claim, seen.revision) : bucket.create(key, claim),
        unavailable,
      ),
    put: (key: string, claim: Claim) => Effect.mapError(bucket.put(key, claim), unavailable),
    remove: (key: string) => Effect.mapError(bucket.remove(key), unavailable),
    entries: Effect.mapError(bucket.entries, unavailable),
  }
})

export class Claims extends Context.Service<Claims, Effect.Success<typeof make>>()("mqdesk/mailbox/Claims") {
  static readonly layer = Layer.effect(Claims, make)
}
