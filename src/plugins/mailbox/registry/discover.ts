import * as Effect from "effect/Effect"
// Reads a query, and fits one page of its matches into a reply.
import { nameOfOwner } from "../../../toolkit/Caller.ts"
import { mailboxError } from "../MailboxError.ts"
import type { Input, Output } from "../protocol.ts"
import { isLive } from "./Agent.ts"
import type { Directory } from "./Directory.ts"
import type { Listing } from "./listings.ts"

const tagTerm = /(?<!\S)tag:\s*(?:"([^"]*)"|(\S*))/gi
const summaryBytes = 300

export const parseQuery = (query: string) => ({
  tags: Array.from(query.matchAll(tagTerm), ([, quoted, bare]) => (quoted ?? bare ?? "").toLowerCase()),
  prose: query.replace(tagTerm, " ").trim(),
})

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

/** The size limit for each payload of a page. Short payloads leave their unused share to the long ones. */
const fairShare = (page: ReadonlyArray<Listing>, budget: number) => {
  const sizes = page.map(({ agent }) => sizeOf(agent.payload)).toSorted((a, b) => a - b)
  for (const [index, size] of sizes.entries()) {
    const share = Math.floor(budget / (sizes.length - index))
    if (size > share) return share
    budget -= size
  }
  return Infinity
}

const show = ({ name, agent, profile }: Listing, share: number) => {
  const agent_info = truncate(agent.payload, share)
  return {
    name,
    mailbox: agent.mailbox,
    description: truncate(profile.description, summaryBytes),
    tags: firstTags(profile.tags),
    agent_info,
    ...(agent_info !== agent.payload && { truncated: true }),
    registered_by: nameOfOwner(agent.owner),
    last_seen: Math.floor(agent.seenAt / 1000),
    ...(agent.report !== undefined && { report_info: truncate(agent.report, summaryBytes) }),
  }
}

export const discover = Effect.fnUntraced(function* (
  directory: Directory["Service"],
  { query = "", limit, page, max_bytes }: Input<"discover">,
  isShown: (listing: Listing) => boolean,
) {
  const { tags, prose } = parseQuery(query)
  if (tags.includes(""))
    return yield* mailboxError(
      "invalid",
      "tag: needs a name after it",
      'Write tag:billing, or tag:"two words".',
    )
  yield* directory.refresh
  const { ranking, names } =
    prose === ""
      ? {
          ranking: tags.length > 0 ? ("tag" as const) : ("name" as const),
          names: [...directory.listings.keys()].toSorted(),
        }
      : yield* directory.rank(prose)
  const cutoff = yield* directory.cutoff
  const matches = names
    .map((name) => directory.listings.get(name))
    .filter((listing) => listing !== undefined)
    .filter(isShown)
    .filter(
      ({ agent, profile }) =>
        isLive(agent, cutoff) && tags.every((tag) => profile.tags.some((own) => own.toLowerCase() === tag)),
    )

  const shown = matches.slice((page - 1) * limit, page * limit)
  const share = fairShare(shown, max_bytes)
  const hint = [
    matches.length === 0 &&
      query !== "" &&
      "Nothing matches. Try other words, or leave query out to list every agent.",
    matches.length > page * limit && `More agents are on page ${page + 1}.`,
    share !== Infinity && "Raise max_bytes to get the truncated agent_info whole.",
  ]
    .filter(Boolean)
    .join(" ")
  const output: Output<"discover"> = {
    agents: shown.map((listing) => show(listing, share)),
    ranking,
    total_count: matches.length,
    ...(hint !== "" && { hint }),
  }
  return output
})
