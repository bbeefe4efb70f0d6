// Readers empty a full store, so their groups and leases may use its reserve, but not all of it.
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import { Capacity } from "../../../toolkit/core.ts"
import { type MailboxError, mailboxError, unavailable } from "../MailboxError.ts"

const noRoomForGroup = mailboxError(
  "full",
  "the store is full, and takes no new groups",
  "Fetch with a group_name that the mailbox has, or use query_mailbox. Retry once an operator has freed space.",
)

const noRoomForLeases = mailboxError(
  "full",
  "the store is full, and has no room for this many leases",
  "Acknowledge what the group holds, then fetch with max_messages 8 or less.",
)

export const makeReaderChecks = Effect.gen(function* () {
  const status = Effect.mapError((yield* Capacity).status, unavailable)
  // A busy work queue asks on every fetch, and a measurement may be a request to the store.
  const recent = yield* Cache.make({ lookup: (_: "status") => status, capacity: 1, timeToLive: "100 millis" })
  const leaving = (partOfReserve: number, refusal: MailboxError, measure: typeof status) =>
    Effect.flatMap(measure, ({ freeBytes, reserveBytes }) =>
      freeBytes < partOfReserve * reserveBytes ? Effect.fail(refusal) : Effect.void,
    )
  return {
    checkRoomForGroup: leaving(1 / 2, noRoomForGroup, status),
    checkRoomForLeases: leaving(1 / 3, noRoomForLeases, Cache.get(recent, "status")),
  }
})
