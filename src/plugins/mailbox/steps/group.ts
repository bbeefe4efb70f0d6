import * as Effect from "effect/Effect"
import { quote } from "../../../lib/schema/nearest.ts"
import { mailboxError } from "../MailboxError.ts"
import type { Access } from "../ownership/Access.ts"
import { storedGroupName, withoutOwnerSuffix } from "../rules/readers.ts"
import type { State } from "../rules/state.ts"

/** Finds the group that a fetch or an ack means, and its owner, which is null for a group that keys share. */
export const openGroup = Effect.fnUntraced(function* (state: State, access: Access, name: string) {
  const { requester } = access
  const storedName = storedGroupName(state, requester, name)
  if (!state.head.shared) return { storedName, owner: undefined }
  const group = state.groups.get(storedName)
  const isSuffixed = withoutOwnerSuffix(name) !== name
  if (name === requester.agent && !isSuffixed) return { storedName, owner: requester.owner }
  // A group from 0.1.0 is the default group of whoever holds its name.
  const owner = group && group.owner === undefined ? yield* access.holderOfName(name) : group?.owner
  if (owner ? owner === requester.owner : !isSuffixed) return { storedName, owner: owner ?? null }
  return yield* mailboxError(
    "forbidden",
    `the group ${quote(name)} is another key's default group`,
    "Leave group_name out to get your own copy, or share a group whose name is no agent's.",
  )
})
