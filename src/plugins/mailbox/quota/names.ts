// Each key may hold only so many agent names and reserved addresses.
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { type Bucket, Capacity } from "../../../toolkit/core.ts"
import { type MailboxError, mailboxError, unavailable } from "../MailboxError.ts"
import type { Claim } from "../ownership/Claims.ts"
import { mailboxSettings } from "../settings.ts"

/** A name has two claims, and counts once. One that a key was given doesn't count. */
const counts = (key: string, { agent }: Claim) => key.startsWith("name ") || agent === null

/** Gives the function that runs the writes which take one more name for a key, if it may have one. */
export const makeWithNewName = Effect.fnUntraced(function* (bucket: Bucket<Claim>) {
  const { max_names_per_key: max } = yield* mailboxSettings.read
  // An operator's commands run without it, and are not held to the store's capacity.
  const capacity = yield* Effect.serviceOption(Capacity)
  const lock = yield* Semaphore.make(1)
  const owners = new Map<string, string>()
  const totals = new Map<string, number>()
  const add = (owner: string, amount: number) => void totals.set(owner, (totals.get(owner) ?? 0) + amount)
  let revision = 0

  const apply = (key: string, claim?: Claim) => {
    const before = owners.get(key)
    if (before !== undefined) add(before, -1)
    owners.delete(key)
    if (claim === undefined || !counts(key, claim)) return
    owners.set(key, claim.owner)
    add(claim.owner, 1)
  }

  const take = Effect.fnUntraced(function* (owner: string) {
    const changes = yield* Effect.mapError(bucket.changesAfter(revision), unavailable)
    for (const key of changes.removed ?? owners.keys()) apply(key)
    for (const { key, value } of changes.entries) apply(key, value)
    revision = changes.revision
    if ((totals.get(owner) ?? 0) >= max)
      return yield* mailboxError(
        "full",
        `this key holds ${max} agent names and reserved addresses, which is its quota`,
        "Use a name that it has, or ask an operator to run `mqdesk agents delete` or to raise mailbox.max_names_per_key.",
      )
    const status =
      capacity._tag === "Some" ? yield* Effect.mapError(capacity.value.status, unavailable) : undefined
    // New workers that come to empty a full store need names, so names may use part of the reserve.
    if (status !== undefined && status.freeBytes < 0.75 * status.reserveBytes)
      return yield* mailboxError(
        "full",
        "the store is full, and takes no new agent names",
        "Use a name that you have.",
      )
    add(owner, 1)
  }, lock.withPermits(1))

  return <A>(owner: string, write: Effect.Effect<A, MailboxError>) =>
    Effect.acquireUseRelease(
      take(owner),
      () => write,
      () => Effect.sync(() => add(owner, -1)),
    )
})
