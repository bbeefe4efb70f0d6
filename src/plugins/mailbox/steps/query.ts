import * as Effect from "effect/Effect"
import { type Input, type Message, maxPayloadBytes, type Output, type Requester } from "../protocol.ts"
import * as Groups from "../rules/group.ts"
// Reads the log outside the actor, so that a long search holds up no send.
import { storedGroupName } from "../rules/readers.ts"
import { type Lane, lanes, type Mail, type State } from "../rules/state.ts"
import { replyCost } from "./fetch.ts"
import { toMessage } from "./open.ts"
import { idAtTime, type Reader } from "./position.ts"

export const query = Effect.fnUntraced(function* (
  reader: Reader,
  view: { readonly name: string; readonly state: State; readonly moment: Groups.Moment },
  input: Input<"query">,
  requester: Requester,
) {
  const { state, moment } = view
  const { key, status, since } = input
  const tags = input.tags?.length ? input.tags : undefined
  const groupName = input.group_name ?? requester.agent
  const group = state.groups.get(storedGroupName(state, requester, groupName)) ?? Groups.newGroup
  const statusOf = Groups.statusIn(state, group, moment)
  const start = Math.max(input.from_id ?? 0, since ? yield* idAtTime(reader, state, since * 1000) : 0)
  const matches = (mail: Mail) =>
    (key === undefined || mail.key === key) &&
    (tags?.some((tag) => mail.tags.includes(tag)) ?? true) &&
    (status === undefined || statusOf(mail).status === status)

  // The mailbox's state lists its delayed and pending mail by id, so a search by status can jump to those.
  const listedMail = (status === "delayed" ? state.delayed : group.pending)
    .filter((entry) => statusOf(entry).status === status)
    .toSorted((a, b) => a.id - b.id)
  const nextCandidate = (lane: Lane, from: number) => {
    if (status === undefined) return from
    if (status === "acked" || status === "skipped") return from < group.cursors[lane] ? from : Infinity
    const listed = listedMail.find((entry) => entry.lane === lane && entry.id >= from)?.id ?? Infinity
    return status === "waiting" ? Math.min(listed, Math.max(from, group.cursors[lane])) : listed
  }

  /** Enough of one lane's matches to fill the reply, and one more. */
  const searchLane = Effect.fnUntraced(function* (lane: Lane) {
    const found: Array<Mail> = []
    let bytes = 0
    for (let fromId = nextCandidate(lane, start); fromId < state.head.laneEnds[lane];) {
      const page = yield* reader.scan({
        lane,
        fromId,
        limit: Math.max(input.limit + 1, 50),
        maxBytes: maxPayloadBytes,
        key,
        tags,
      })
      for (const mail of page) {
        if (mail.id >= state.head.nextId || !matches(mail)) continue
        found.push(mail)
        if (found.length > input.limit || bytes > input.max_bytes) return found
        bytes += replyCost(mail)
      }
      fromId = nextCandidate(lane, (page.at(-1)?.id ?? Infinity) + 1)
      yield* Effect.yieldNow
    }
    return found
  })

  const found = (yield* Effect.forEach(lanes, searchLane, { concurrency: 3 }))
    .flat()
    .toSorted((a, b) => a.id - b.id)
  const messages: Array<Message> = []
  let bytesLeft = input.max_bytes
  for (const mail of found.slice(0, input.limit)) {
    bytesLeft -= replyCost(mail)
    if (bytesLeft < 0 && messages.length > 0) break
    const delivery = statusOf(mail)
    messages.push({
      ...toMessage(mail),
      status: delivery.status,
      ...("deliveries" in delivery && { delivery_count: delivery.deliveries }),
    })
  }
  return {
    messages,
    next_id: found[messages.length]?.id ?? null,
    stored: state.head.count,
    delayed: state.delayed.length,
    mail_address: view.name,
    group_name: groupName,
    ...Groups.counts(state, group, moment),
  } satisfies Output<"query">
})
