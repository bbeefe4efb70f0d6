// Ranks by shared words. Each agent has a sorted array of numbers, one for each distinct term, where an inverted
// index would take hundreds of bytes for every rare word.
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { forEachInTurns } from "../lists.ts"
import { startsOf, termsOf } from "./terms.ts"

const maxTermsPerAgent = 1024
const maxTermsPerQuery = 64
const charactersPerTurn = 10_000
const lookUpsPerTurn = 20_000

/** The usual parameters of BM25+. */
const saturation = 1.2
const lengthWeight = 0.7
const minWeight = 0.5

/** An entry is a term's 44-bit hash, and below that how often it occurs. */
const countRange = 256

const keyOf = (term: string) => {
  let low = 0x81_1c_9d_c5
  let high = 0x9e_37_79_b9
  for (let index = 0; index < term.length; index++) {
    const code = term.charCodeAt(index)
    low = Math.imul(low ^ code, 0x01_00_01_93)
    high = Math.imul(high ^ (high >>> 15) ^ code, 0x85_eb_ca_6b)
  }
  return ((high >>> 20) * 2 ** 32 + (low >>> 0)) * countRange
}

const entriesOf = (text: string) => {
  const counts = new Map<number, number>()
  for (const term of termsOf(text).flatMap((each) => [each, ...startsOf(each)])) {
    const key = keyOf(term)
    if (counts.size < maxTermsPerAgent || counts.has(key)) counts.set(key, (counts.get(key) ?? 0) + 1)
  }
  return Float64Array.from(counts, ([key, count]) => key + Math.min(count, countRange - 1)).toSorted()
}

/** A search runs this for every agent and term, so it takes no callback. */
const countIn = (entries: Float64Array, key: number) => {
  let low = 0
  let high = entries.length
  while (low < high) {
    const middle = (low + high) >>> 1
    const count = (entries[middle] as number) - key
    if (count < 0) low = middle + 1
    else if (count < countRange) return count
    else high = middle
  }
  return 0
}

const score = Effect.fnUntraced(function* (agents: ReadonlyMap<string, Float64Array>, query: string) {
  const keys = [...new Set(termsOf(query))].slice(0, maxTermsPerQuery).map(keyOf)
  const perTurn = Math.ceil(lookUpsPerTurn / (keys.length + 4))
  const matches: Array<readonly [name: string, entries: Float64Array]> = []
  const agentsWith = keys.map(() => 0)
  let totalLength = 0
  yield* forEachInTurns(agents, perTurn, (agent) => {
    const entries = agent[1]
    totalLength += entries.length
    let isMatch = false
    for (let index = 0; index < keys.length; index++) {
      if (countIn(entries, keys[index] as number) === 0) continue
      agentsWith[index] = (agentsWith[index] as number) + 1
      isMatch = true
    }
    if (isMatch) matches.push(agent)
  })

  const rarities = agentsWith.map((count) => Math.log(1 + (agents.size - count + 0.5) / (count + 0.5)))
  const scores: Array<[string, number]> = []
  yield* forEachInTurns(matches, perTurn, ([name, entries]) => {
    const damping =
      saturation * (1 - lengthWeight + (lengthWeight * entries.length * agents.size) / totalLength)
    let sum = 0
    let shared = 0
    for (let index = 0; index < keys.length; index++) {
      const count = countIn(entries, keys[index] as number)
      if (count === 0) continue
      sum += (rarities[index] as number) * (minWeight + (count * (saturation + 1)) / (count + damping))
      shared++
    }
    scores.push([name, sum * shared])
  })
  return new Map(scores.toSorted((a, b) => b[1] - a[1]))
})

export const makeBm25 = () => {
  const agents = new Map<string, Float64Array>()
  /** Changes wait here for the next search, so that `agents` stays the same while one runs. */
  const pending = new Map<string, (() => string) | undefined>()
  const lock = Semaphore.makeUnsafe(1)

  const catchUp = Effect.gen(function* () {
    let characters = 0
    for (const [name, readText] of pending) {
      pending.delete(name)
      const text = readText?.()
      if (text === undefined) agents.delete(name)
      else agents.set(name, entriesOf(text))
      characters += 50 + (text?.length ?? 0)
      if (characters < charactersPerTurn) continue
      characters = 0
      yield* Effect.yieldNow
    }
  })

  return {
    update: (name: string, readText: (() => string) | undefined) => {
      if (readText === undefined && !agents.has(name)) pending.delete(name)
      else pending.set(name, readText)
    },
    /** Each matching agent's score, best first. */
    scores: (query: string) => lock.withPermits(1)(Effect.andThen(catchUp, score(agents, query))),
  }
}
