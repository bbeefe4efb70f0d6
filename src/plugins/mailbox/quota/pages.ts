// Goes through a mailbox a page at a time. Each page is one small commit, and other commands run in between.
import * as Effect from "effect/Effect"
import type { Step } from "../Actor.ts"
import { statusIn } from "../rules/group.ts"
import { type Lane, lanes, type Mail, type State } from "../rules/state.ts"
import type { Transaction } from "../Transaction.ts"
import { heldBy, uncountedIn, withCounted } from "./usage.ts"

const pageSize = { limit: 200, maxBytes: 4 * 1024 * 1024 }

export interface Place {
  readonly lane: Lane
  readonly fromId: number
}
export const start: Place = { lane: 0, fromId: 0 }

export interface Removal {
  readonly removed: number
  /** Undefined at the end of the mailbox. */
  readonly next: Place | undefined
}
const nothingLeft: Removal = { removed: 0, next: undefined }

/** Removes the chosen mail of the next page. Ids from `endOf` a lane on are not looked at. */
export const removePage = Effect.fnUntraced(function* (
  transaction: Transaction,
  state: State,
  from: Place,
  isChosen: (mail: Mail) => boolean,
  endOf = (lane: Lane) => state.head.laneEnds[lane],
) {
  for (const lane of lanes.slice(from.lane)) {
    const fromId = lane === from.lane ? from.fromId : 0
    const page = fromId < endOf(lane) ? yield* transaction.scan({ lane, fromId, ...pageSize }) : []
    const last = page.at(-1)
    if (last === undefined) continue
    const chosen = page.filter(isChosen)
    transaction.remove(state, chosen)
    return { removed: chosen.length, next: { lane, fromId: last.id + 1 } } as Removal
  }
  return nothingLeft
})

/** Removes a sender's mail that some group has acknowledged and no group still needs. */
export const removeAcknowledged =
  (sender: string, from: Place): Step<Removal> =>
  (transaction) => {
    const { state } = transaction
    if (state === undefined || state.groups.size === 0 || heldBy(state.head, sender).count === 0)
      return Effect.succeed(nothingLeft)
    const groups = [...state.groups.values()]
    const statuses = groups.map((group) => statusIn(state, group, transaction))
    const isDone = (mail: Mail) =>
      mail.sender === sender &&
      statuses.every((statusOf) => ["acked", "skipped"].includes(statusOf(mail).status)) &&
      statuses.some((statusOf) => statusOf(mail).status === "acked")
    const endOf = (lane: Lane) => Math.min(...groups.map(({ cursors }) => cursors[lane]))
    return removePage(transaction, state, from, isDone, endOf)
  }

/** Counts a page of the mail that 0.1.0 stored, and says whether to go on. */
export const countPage: Step<boolean> = Effect.fnUntraced(function* (transaction) {
  const { state } = transaction
  const uncounted = state && uncountedIn(state.head)
  // A scan skips expired mail, so that is removed first.
  if (state === undefined || uncounted === undefined || state.expired !== null) return false
  const lane = lanes.find((each) => uncounted.from[each] < uncounted.to) ?? 0
  const page = yield* transaction.scan({ lane, fromId: uncounted.from[lane], ...pageSize })
  transaction.state = withCounted(state, lane, page)
  return true
})
