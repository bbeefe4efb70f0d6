import type { Requester } from "../protocol.ts"
import { hasPassed, receiveLate, withoutPending } from "./group.ts"
// How a mailbox changes as mail comes and goes. Every function here is pure.
import { withoutOwnerSuffix } from "./readers.ts"
import { type Group, type Head, type Mail, sizeOf, type State, withLane } from "./state.ts"

export const earliest = (a: number | null, b: number | null): number | null =>
  a === null || b === null ? (a ?? b) : Math.min(a, b)

export const empty = (
  uid: number,
  properties: Pick<Head, "owner" | "origin" | "shared" | "desc" | "expiresAt">,
): State => ({
  head: {
    uid,
    ...properties,
    nextId: 0,
    laneEnds: [0, 0, 0],
    count: 0,
    bytes: 0,
    lastTime: 0,
    nextExpiry: null,
  },
  groups: new Map(),
  delayed: [],
})

export const mayRead = (
  { owner, shared }: Pick<Head, "owner" | "shared">,
  requester: Pick<Requester, "owner" | "administrator">,
): boolean => shared || requester.administrator || owner === requester.owner

/** Gives an inbox to the holder of its name. Nothing that the last owner chose or consumed binds the new one. */
export const passTo = (state: State, owner: string, origin: "holder" | "sender"): State => ({
  ...state,
  head: { ...state.head, owner, origin, shared: false, desc: "", expiresAt: null },
  groups: new Map(),
})

export const withGroup = (state: State, name: string, group: Group): State =>
  state.groups.get(name) === group ? state : { ...state, groups: new Map(state.groups).set(name, group) }

const mapGroups = (state: State, change: (group: Group) => Group) =>
  new Map([...state.groups].map(([name, group]) => [name, change(group)]))

export const append = (state: State, mail: Mail, due: number | null): State => {
  const { head } = state
  return {
    head: {
      ...head,
      nextId: mail.id + 1,
      laneEnds: withLane(head.laneEnds, mail.lane, mail.id + 1),
      count: head.count + 1,
      bytes: head.bytes + sizeOf(mail),
      lastTime: mail.time,
      nextExpiry: earliest(head.nextExpiry, mail.expiresAt),
    },
    groups: state.groups,
    delayed: due === null ? state.delayed : [...state.delayed, { id: mail.id, lane: mail.lane, due }],
  }
}

export const remove = (state: State, removed: ReadonlyArray<Mail>): State => {
  const ids = new Set(removed.map((mail) => mail.id))
  const wereDelayed = new Set(state.delayed.filter((entry) => ids.has(entry.id)).map((entry) => entry.id))
  const { head } = state
  return {
    head: {
      ...head,
      count: head.count - ids.size,
      bytes: removed.reduce((bytes, mail) => bytes - sizeOf(mail), head.bytes),
    },
    groups: mapGroups(state, (group) => {
      const passed = removed.filter((mail) => !wereDelayed.has(mail.id) && hasPassed(group, mail)).length
      return passed === 0 ? group : { ...withoutPending(group, ids), passed: group.passed - passed }
    }),
    delayed:
      wereDelayed.size === 0 ? state.delayed : state.delayed.filter((entry) => !wereDelayed.has(entry.id)),
  }
}

/** Adds to each group's total of lost mail the expired messages that it had not finished. */
export const countExpired = (state: State, expired: ReadonlyArray<Mail>): State => {
  if (expired.length === 0) return state
  const groups = mapGroups(state, (group) => {
    const pending = new Set(group.pending.map((entry) => entry.id))
    const unfinished = expired.filter((mail) => pending.has(mail.id) || !hasPassed(group, mail)).length
    return unfinished === 0 ? group : { ...group, expired: (group.expired ?? 0) + unfinished }
  })
  return { ...state, groups }
}

/** Lets delayed mail through. A group whose cursor went past it meanwhile gets it as pending. */
export const releaseDue = (state: State, now: number): State => {
  const due = state.delayed.filter((entry) => entry.due <= now)
  if (due.length === 0) return state
  return {
    head: state.head,
    groups: mapGroups(state, (group) => {
      const behind = due.filter((entry) => hasPassed(group, entry))
      return behind.length === 0 ? group : receiveLate(group, behind)
    }),
    delayed: state.delayed.filter((entry) => entry.due > now),
  }
}

/** The next time at which a lease, a delay or the mailbox itself ends, for these groups. */
export const nextChange = (state: State, groups: Iterable<string>, now: number): number | null => {
  const leaseEnds = [...groups]
    .flatMap((name) => [name, withoutOwnerSuffix(name)])
    .flatMap((name) => state.groups.get(name)?.pending.map((entry) => entry.until) ?? [])
  return [...leaseEnds.filter((until) => until > now), ...state.delayed.map((entry) => entry.due)].reduce(
    earliest,
    state.head.expiresAt,
  )
}
