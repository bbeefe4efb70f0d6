// What search and listings read from a payload, which is plain text or an A2A AgentCard.
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Agent } from "./Agent.ts"

export interface Profile {
  readonly description: string
  readonly tags: ReadonlyArray<string>
  /** All of the prose, the name included. */
  readonly text: string
}

const parse = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Record(Schema.String, Schema.Unknown)))

// Real cards often break their schema, and one odd field shouldn't hide the rest.
const strings = (...values: Array<unknown>) => values.flat().filter(Predicate.isString)

const cardOf = (payload: string) =>
  /^\s*\{/.test(payload) ? Option.getOrUndefined(parse(payload)) : undefined

export const cardMailbox = (payload: string): string | undefined =>
  strings(cardOf(payload)?.mailbox)[0] || undefined

export const profileOf = (name: string, { payload, tags: given }: Agent): Profile => {
  const card = cardOf(payload) ?? {}
  const skills = [card.skills].flat().filter(Predicate.isObject)
  const skillProse = skills.flatMap((skill) => strings(skill.name, skill.description, skill.examples))
  const cardProse = strings(card.description, card.skills, skillProse)
  const prose = cardProse.length > 0 ? cardProse : [payload]
  const tags = [...new Set(strings(given, card.tags, ...skills.map((skill) => skill.tags)))]
  return {
    description: prose[0] ?? "",
    tags,
    text: [...new Set(strings(name, card.name, prose, tags))].join("\n"),
  }
}
