// A key sees the lag of the mailboxes that it may read.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Caller } from "../../../toolkit/Caller.ts"
import { visible } from "../../../toolkit/Confinement.ts"
import type * as Lag from "../../../toolkit/Lag.ts"
import { mailboxNamespace } from "../confinement.ts"
import { isUnreadable, toToolError } from "../MailboxError.ts"
import { inboxSuffix } from "../ownership/addresses.ts"
import { Owners } from "../ownership/Owners.ts"
import { mayRead } from "../rules/mailbox.ts"
import { Summaries } from "./Summaries.ts"

const confirmedAtOnce = 32
const namesPerTurn = 2000

export const visibleAmong = Effect.fnUntraced(function* <C extends Lag.Consumer>(
  caller: Caller,
  consumers: ReadonlyArray<C>,
) {
  const allowed = visible(mailboxNamespace, caller, consumers, ({ source }) => source)
  if (caller.role === "administrator" || allowed.length === 0) return allowed
  const [owners, { byName }] = [yield* Owners, yield* Summaries]
  const [latest, recent] = [yield* owners.latest, yield* owners.recent]
  const grantsFor = (name: string) => (name.endsWith(inboxSuffix) ? latest : recent)
  const reader = { owner: caller.owner, administrator: false }
  const likely: Array<string> = []
  let seen = 0
  for (const name of new Set(allowed.map(({ source }) => source))) {
    if (++seen % namesPerTurn === 0) yield* Effect.yieldNow
    const summary = byName.get(name)
    if (summary === undefined) continue
    const owner = yield* owners.ownerOf(grantsFor(name), name, summary, caller.owner)
    if (mayRead({ owner, shared: summary.shared && owner === summary.owner }, reader)) likely.push(name)
  }
  // An operator's transfer sends no notice, so only the store can say that a mailbox is still the key's.
  const isConfirmed = (name: string) =>
    owners.inspect(grantsFor(name), name, caller.owner).pipe(
      Effect.catchIf(isUnreadable, () => Effect.undefined),
      Effect.map((stored) => stored !== undefined && mayRead(stored, reader)),
    )
  const readable = new Set<string>()
  for (const names of Arr.chunksOf(likely, confirmedAtOnce)) {
    for (const name of yield* Effect.filter(names, isConfirmed, { concurrency: "unbounded" }))
      readable.add(name)
    yield* Effect.yieldNow
  }
  return allowed.filter(({ source }) => readable.has(source))
}, Effect.mapError(toToolError))
