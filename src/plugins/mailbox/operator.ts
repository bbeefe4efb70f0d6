import * as Effect from "effect/Effect"
// What `mqdesk mailboxes` lists and deletes. It runs beside the service, and commits as any replica does.
import * as Layer from "effect/Layer"
import { nameOfOwner } from "../../toolkit/Caller.ts"
import { Actors } from "./Actors.ts"
import { mailboxError } from "./MailboxError.ts"
import { claimKey, Claims } from "./ownership/Claims.ts"
import type { Grants } from "./ownership/Grants.ts"
import { ownership } from "./ownership/layer.ts"
import { Owners } from "./ownership/Owners.ts"
import { Directory } from "./registry/Directory.ts"
import { counts } from "./rules/group.ts"
import { MailStore } from "./store/MailStore.ts"

/** What the functions below need besides the store. */
export const layer = Actors.layer.pipe(
  Layer.provideMerge(ownership),
  Layer.provideMerge(Directory.layerWithoutModel),
)

export type Services = Layer.Success<typeof layer>

export const mailboxNotFound = (name: string) =>
  mailboxError("not_found", `mailbox ${name} does not exist`, "`mqdesk mailboxes list` shows those that do.")

export const showOwner = (grants: Grants, owner: string) =>
  nameOfOwner(owner) + (grants.isRevoked(owner) ? " (revoked)" : "")

const describe = (name: string) =>
  Effect.flatMap(Effect.all([Actors, Owners]), ([{ ask }, owners]) =>
    ask(name, {
      step: (transaction) =>
        Effect.gen(function* () {
          const { state } = transaction
          if (state === undefined) return undefined
          const { count, bytes } = state.head
          const grants = yield* owners.grantsFor(name)
          const current = yield* owners.ownerOf(grants, name, state.head, "")
          const owner = current && showOwner(grants, current)
          const shared = state.head.shared && current === state.head.owner
          const groups = [...state.groups].map(([group, position]) => ({
            group,
            ...counts(state, position, transaction),
          }))
          return { name, owner, shared, messages: count, bytes, groups }
        }),
    }),
  )

export const listMailboxes = Effect.gen(function* () {
  const described = yield* Effect.forEach(yield* (yield* MailStore).names, describe, { concurrency: 64 })
  return described.flatMap((mailbox) =>
    mailbox === undefined ? [] : { ...mailbox, groups: mailbox.groups.length },
  )
})

export const listGroups = (name: string) =>
  Effect.flatMap(describe(name), (mailbox) =>
    mailbox === undefined ? Effect.fail(mailboxNotFound(name)) : Effect.succeed(mailbox.groups),
  )

export type Target = { readonly message: number } | { readonly group: string } | "mailbox"

const removeStored = (name: string, target: Target) =>
  Actors.use(({ ask }) =>
    ask(name, {
      step: Effect.fnUntraced(function* (transaction) {
        const { state } = transaction
        const lacks = (what: string, next: string) =>
          mailboxError("not_found", `mailbox ${name} has no ${what}`, next)
        if (state === undefined) return yield* mailboxNotFound(name)
        if (target === "mailbox") return transaction.drop()
        if ("message" in target) {
          const mail = yield* transaction.get(target.message)
          return mail === undefined
            ? yield* lacks(`message ${target.message}`, "The tool query_mailbox shows its messages.")
            : void transaction.remove(state, [mail])
        }
        const groups = new Map(state.groups)
        if (!groups.delete(target.group))
          return yield* lacks(
            `group ${JSON.stringify(target.group)}`,
            `\`mqdesk mailboxes list ${name}\` shows its groups.`,
          )
        transaction.state = { ...state, groups }
      }),
    }),
  )

/** Frees an address. The keys that it is named after choose their inbox again, and so take it if they can. */
export const releaseAddress = Effect.fnUntraced(function* (address: string) {
  const claims = yield* Claims
  const grants = yield* (yield* Owners).latest
  const claim = (yield* claims.get(claimKey.ofAddress(address)))?.value
  if (claim?.agent === null) yield* claims.remove(claimKey.ofAddress(address))
  for (const { agent } of grants.ofAddress(address)) yield* claims.remove(claimKey.ofGrant(agent))
  return claim
})

export const remove = (name: string, target: Target) =>
  Effect.andThen(
    removeStored(name, target),
    target === "mailbox"
      ? Effect.andThen(
          releaseAddress(name),
          MailStore.use((store) => store.reclaim),
        )
      : Effect.void,
  )
