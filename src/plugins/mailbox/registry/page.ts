// Fits one page of agents into a reply.
import { replyBytes } from "../../../toolkit/Batch.ts"
import { nameOfOwner } from "../../../toolkit/Caller.ts"
import { cutToFit, minCutBytes } from "../../../toolkit/Payload.ts"
import type { Output } from "../protocol.ts"
import type { Listing } from "./listings.ts"
import { summaryBytes } from "./profile.ts"

type Shown = Output<"discover">["agents"][number]

const sizeOf = (text: string) => Buffer.byteLength(JSON.stringify(text))

const truncate = (text: string, bytes: number): string => {
  let kept = text.slice(0, bytes)
  while (sizeOf(kept) > bytes) kept = kept.slice(0, Math.floor(kept.length * 0.9))
  return kept === text ? text : `${kept.toWellFormed()}…`
}

const firstTags = (tags: ReadonlyArray<string>) => {
  let bytes = 0
  return tags.filter((tag) => (bytes += sizeOf(tag)) <= summaryBytes)
}

/** The limit for each of these sizes. Small ones leave their unused share to the large ones. */
const fairShare = (sizes: ReadonlyArray<number>, budget: number) => {
  for (const [index, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(budget / (sizes.length - index))
    if (size > share) return share
    budget -= size
  }
  return Infinity
}

const show = ({ name, agent, profile }: Listing, agent_info: string): Shown => ({
  name,
  mailbox: agent.mailbox,
  description: truncate(profile.description, summaryBytes),
  tags: firstTags(profile.tags),
  agent_info,
  registered_by: nameOfOwner(agent.owner),
  last_seen: Math.floor(agent.seenAt / 1000),
  ...(agent.report !== undefined && { report_info: truncate(agent.report, summaryBytes) }),
})

/** Every agent of the page, with `budget` bytes for all of their `agent_info` together. */
export const showAll = (page: ReadonlyArray<Listing>, budget: number): Array<Shown> => {
  const sizes = page.map(({ agent }) => sizeOf(agent.payload.slice(0, budget)))
  const share = fairShare(sizes, budget)
  return page.map((listing) => {
    const info = truncate(listing.agent.payload, share)
    return { ...show(listing, info), ...(info !== listing.agent.payload && { truncated: true }) }
  })
}

/** `room` is for the text itself. */
const withInfoCut = (shown: Shown, room: number, offset: number): Shown => {
  const row = { payload: shown.agent_info, payload_encoding: "plain" as const }
  const budget = room + replyBytes({ ...row, payload: "", ...marks })
  const { payload, payload_encoding: _, ...cut } = cutToFit(row, budget, offset)
  return { ...shown, agent_info: payload, ...cut }
}

const marks = { truncated: true, next_payload_offset: 999_999 }

/** The page's first agents that fit `budget` bytes of a reply, each with its `agent_info` from `offset` on. */
export const showWithin = (page: ReadonlyArray<Listing>, budget: number, offset: number): Array<Shown> => {
  const taken: Array<{ shown: Shown; least: number; size: number }> = []
  let bytesLeft = budget
  for (const listing of page) {
    const { payload } = listing.agent
    let shown = show(listing, offset === 0 ? payload : Buffer.from(payload).toString("utf8", offset))
    const least = replyBytes(shown.agent_info.slice(0, minCutBytes))
    const cost = () => replyBytes({ ...shown, agent_info: "", ...marks }) + least
    if (cost() > bytesLeft) {
      if (taken.length > 0) break
      const { report_info: _, ...rest } = shown
      shown = { ...rest, description: "", tags: [], truncated: true }
    }
    bytesLeft -= cost()
    taken.push({ shown, least, size: replyBytes(shown.agent_info.slice(0, budget)) - least })
  }
  const sizes = taken.map(({ size }) => size)
  const share = fairShare(sizes, Math.max(0, bytesLeft))
  return taken.map(({ shown, least, size }) =>
    size <= share ? shown : withInfoCut(shown, least + share, offset),
  )
}
