// What search and listings read from a payload, which is plain text or an A2A AgentCard.
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Agent } from "./Agent.ts"

export const summaryBytes = 300
const maxTags = 256
const maxIndexed = { name: 256, prose: 8192, tags: 2048 }

export interface Profile {
  /** Only its start, if it is long. */
  readonly description: string
  readonly tags: ReadonlyArray<string>
}

const parse = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Record(Schema.String, Schema.Unknown)))

// Real cards often break their schema, and one odd field shouldn't hide the rest.
const strings = (...values: Array<unknown>) => values.flat().filter(Predicate.isString)

const cardOf = (payload: string) =>
  /^\s*\{/.test(payload) ? Option.getOrUndefined(parse(payload)) : undefined

export const cardMailbox = (payload: string): string | undefined =>
  strings(cardOf(payload)?.mailbox)[0] || undefined

const read = ({ payload, tags: given }: Agent) => {
  const card = cardOf(payload) ?? {}
  const skills = [card.skills].flat().filter(Predicate.isObject)
  const skillProse = skills.flatMap((skill) => strings(skill.name, skill.description, skill.examples))
  const cardProse = strings(card.description, card.skills, skillProse)
  const prose = cardProse.length > 0 ? cardProse : [payload]
  const tags = [
    ...new Set(
      strings(
        given,
        card.tags,
        skills.flatMap((skill) => skill.tags),
      ),
    ),
  ].slice(0, maxTags)
  return { cardName: strings(card.name).join("\n"), prose, tags }
}

export const profileOf = (agent: Agent): Profile => {
  const { prose, tags } = read(agent)
  // A slice would keep the whole text alive, where a clone doesn't.
  return { description: structuredClone(prose[0]?.slice(0, summaryBytes + 1) ?? ""), tags }
}

/** What search reads: the names, the tags and the start of the prose. */
export const searchTextOf = (name: string, agent: Agent): string => {
  const { cardName, prose, tags } = read(agent)
  const start = (parts: ReadonlyArray<string>, length: number) =>
    [...new Set(parts)].join("\n").slice(0, length)
  return [
    start([name, cardName], 2 * maxIndexed.name),
    start(tags, maxIndexed.tags),
    start(prose, maxIndexed.prose),
  ]
    .filter(Boolean)
    .join("\n")
}
