// A mailbox's state as named JSON documents, so that a commit rewrites only those that changed.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { StoreError } from "../../../toolkit/core.ts"
import { Delayed, Group, Head, type State } from "../rules/state.ts"
import type { Snapshot } from "./MailStore.ts"

const groupPrefix = "group "

const decodeHead = Schema.decodeUnknownSync(Schema.fromJsonString(Head))
const decodeGroup = Schema.decodeUnknownSync(Schema.fromJsonString(Group))
const decodeDelayed = Schema.decodeUnknownSync(Schema.fromJsonString(Delayed))

export const decodeState = ({ documents }: Snapshot): Effect.Effect<State, StoreError> =>
  Effect.try({
    try: () => ({
      head: decodeHead(documents.get("head")),
      delayed: decodeDelayed(documents.get("delayed") ?? "[]"),
      groups: new Map(
        [...documents]
          .filter(([key]) => key.startsWith(groupPrefix))
          .map(([key, text]) => [key.slice(groupPrefix.length), decodeGroup(text)]),
      ),
    }),
    catch: StoreError.from,
  })

/** The rules never change a value in place, so identity tells what changed. */
export const changedDocuments = (before: State | undefined, after: State): Map<string, string | null> => {
  const changed = new Map<string, string | null>()
  if (after.head !== before?.head) changed.set("head", JSON.stringify(after.head))
  if (
    after.delayed !== (before?.delayed ?? after.delayed) ||
    (before === undefined && after.delayed.length > 0)
  ) {
    changed.set("delayed", JSON.stringify(after.delayed))
  }
  if (after.groups === before?.groups) return changed
  for (const [name, group] of after.groups) {
    if (group !== before?.groups.get(name)) changed.set(groupPrefix + name, JSON.stringify(group))
  }
  for (const name of before?.groups.keys() ?? [])
    if (!after.groups.has(name)) changed.set(groupPrefix + name, null)
  return changed
}
