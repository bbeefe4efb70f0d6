// The registry's limits. Past each lies a margin for keys that hold little, so that no key can shut the others out.
import * as Effect from "effect/Effect"
import { mailboxError } from "../MailboxError.ts"
import { mailboxSettings } from "../settings.ts"
import { sizeOf } from "./Agent.ts"
import { Directory } from "./Directory.ts"

interface Place {
  readonly name: string
  readonly owner: string
  readonly bytes: number
}

const sweptForOneCall = 32

/** The margin is a tenth of the limit, and is open to a key that holds at most a hundredth. */
const fits = (limit: number, total: number, own: number) =>
  total <= limit || (total <= limit + limit / 10 && own <= limit / 100)

const tooManyBytes = (limit: number) =>
  mailboxError(
    "full",
    `the registry would hold more than ${limit} bytes, which is the limit`,
    "Register a shorter payload, or ask an operator to raise mailbox.max_registry_bytes.",
  )

const tooManyAgents = (limit: number) =>
  mailboxError(
    "full",
    `the registry has ${limit} agents, which is the limit`,
    "Unregister one, or ask an operator to raise mailbox.max_agents.",
  )

/** Gives the function that holds a place for an agent until its Scope closes, unless the registry is full. */
export const makeReservePlace = Effect.gen(function* () {
  const { max_agents, max_registry_bytes } = yield* mailboxSettings.read
  const directory = yield* Directory
  /** Registrations on their way to the store, which count against the limits already. */
  const reserved = new Set<Place>()
  let reservedBytes = 0

  const growthBy = (places: ReadonlyArray<Place>) => {
    const growth = { agents: 0, bytes: 0 }
    for (const { name, bytes } of new Map(places.map((place) => [place.name, place])).values()) {
      const current = directory.listings.get(name)?.agent
      if (current === undefined) growth.agents++
      growth.bytes += Math.max(0, bytes - (current ? sizeOf(current) : 0))
    }
    return growth
  }

  /** Counts every reservation in full, which spares most calls a walk through them. */
  const clearlyFits = ({ bytes }: Place) =>
    directory.listings.size + reserved.size < max_agents &&
    directory.totalBytes() + reservedBytes + bytes <= max_registry_bytes

  const hold = (place: Place) => {
    reserved.add(place)
    reservedBytes += place.bytes
  }

  const release = (place: Place) => {
    reserved.delete(place)
    reservedBytes -= place.bytes
  }

  const refusalOf = (place: Place) => {
    if (clearlyFits(place)) return undefined
    const places = [...reserved, place]
    const [added, byAll] = [growthBy([place]), growthBy(places)]
    const byOwner = growthBy(places.filter(({ owner }) => owner === place.owner))
    const held = directory.heldBy(place.owner)
    const bytes = directory.totalBytes() + byAll.bytes
    if (added.bytes > 0 && !fits(max_registry_bytes, bytes, held.bytes + byOwner.bytes))
      return tooManyBytes(max_registry_bytes)
    const agents = directory.listings.size + byAll.agents
    if (added.agents > 0 && !fits(max_agents, agents, held.agents + byOwner.agents))
      return tooManyAgents(max_agents)
    return undefined
  }

  return Effect.fnUntraced(function* (place: Place) {
    yield* directory.refresh
    let refusal = refusalOf(place)
    while (refusal !== undefined) {
      if (!(yield* directory.sweep(sweptForOneCall))) return yield* refusal
      refusal = refusalOf(place)
    }
    const { agents, bytes } = growthBy([place])
    if (agents === 0 && bytes === 0) return
    yield* Effect.acquireRelease(
      Effect.sync(() => hold(place)),
      () => Effect.ignore(directory.refresh, { log: "Warn" }).pipe(Effect.map(() => release(place))),
    )
  })
})
