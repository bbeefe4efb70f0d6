// How one group moves through a mailbox. Every function here is pure.
import {
  type Group,
  type Lane,
  lanes,
  type Mail,
  maxSpans,
  type Pending,
  type PerLane,
  type Span,
  type State,
  withLane,
} from "./state.ts"

/** The moment and the limit that decide whether a pending message is leased, waiting or set aside. */
export interface Moment {
  readonly now: number
  readonly maxDeliveries: number
}

type MailRef = Pick<Mail, "id" | "lane">

export const newGroup: Group = { cursors: [0, 0, 0], passed: 0, pending: [], skipped: [] }

export const hasPassed = (group: Group, { id, lane }: MailRef): boolean => id < group.cursors[lane]

const covers = (span: Span, { id, lane }: MailRef) => span.lane === lane && span.from <= id && id < span.to

export const skippedSpan = (group: Group, place: MailRef): Span | undefined =>
  group.skipped.find((span) => covers(span, place))

export const pendingStatus = ({ until, deliveries }: Pending, { now, maxDeliveries }: Moment) =>
  until > now ? "in_flight" : deliveries >= maxDeliveries ? "set_aside" : "waiting"

/** Gives a function that gives any stored message's status for the group. */
export const statusIn = (state: State, group: Group, moment: Moment) => {
  const pending = new Map(group.pending.map((entry) => [entry.id, entry]))
  const delayed = new Set(state.delayed.map((entry) => entry.id))
  return (place: MailRef) => {
    const entry = pending.get(place.id)
    if (entry !== undefined)
      return { status: pendingStatus(entry, moment), deliveries: entry.deliveries } as const
    if (delayed.has(place.id)) return { status: "delayed" } as const
    if (!hasPassed(group, place)) return { status: "waiting" } as const
    return { status: skippedSpan(group, place) ? "skipped" : "acked" } as const
  }
}

export const counts = (state: State, group: Group, moment: Moment) => {
  const tally = {
    waiting: state.head.count - state.delayed.length - group.passed,
    in_flight: 0,
    set_aside: 0,
  }
  for (const entry of group.pending) tally[pendingStatus(entry, moment)]++
  return tally
}

/** The pending messages of a lane that can be delivered again, oldest first. */
export const redeliverable = (group: Group, lane: Lane, moment: Moment): Array<number> =>
  group.pending
    .filter((entry) => entry.lane === lane && pendingStatus(entry, moment) === "waiting")
    .map((entry) => entry.id)
    .toSorted((a, b) => a - b)

export const withoutPending = (group: Group, ids: ReadonlySet<number>): Group =>
  group.pending.some((entry) => ids.has(entry.id))
    ? { ...group, pending: group.pending.filter((entry) => !ids.has(entry.id)) }
    : group

export const acknowledge = (group: Group, ids: ReadonlySet<number>): Group => {
  const after = withoutPending(group, ids)
  const count = group.pending.length - after.pending.length
  return count === 0 ? group : { ...after, acked: (group.acked ?? 0) + count }
}

/** Leases messages, returned or new, and moves the cursors, which may also jump over gaps and delayed mail. */
export const lease = (
  group: Group,
  taken: ReadonlyArray<MailRef>,
  cursors: PerLane,
  holder: string,
  until: number,
) => {
  const before = new Map(group.pending.map((entry) => [entry.id, entry.deliveries]))
  const leases = taken.map(({ id, lane }): Pending => ({
    id,
    lane,
    deliveries: (before.get(id) ?? 0) + 1,
    until,
    holder,
  }))
  const others = withoutPending(group, new Set(taken.map((place) => place.id))).pending
  const passed = group.passed + taken.filter((place) => !before.has(place.id)).length
  return { leases, group: { ...group, cursors, passed, pending: [...others, ...leases] } satisfies Group }
}

export const renew = (group: Group, ids: ReadonlySet<number>, until: number): Group => ({
  ...group,
  pending: group.pending.map((entry) => (ids.has(entry.id) ? { ...entry, until } : entry)),
})

/** Takes back leases whose reply was never written, as if those deliveries had not happened. */
export const unlease = (group: Group, leases: ReadonlyArray<Pending>, wereAcknowledged: boolean): Group => {
  const current = new Map(group.pending.map((entry) => [entry.id, entry]))
  for (const given of leases) {
    const entry = current.get(given.id)
    const untouched = wereAcknowledged
      ? entry === undefined && hasPassed(group, given)
      : entry?.until === given.until && entry.holder === given.holder && entry.deliveries === given.deliveries
    if (untouched) current.set(given.id, { ...given, deliveries: given.deliveries - 1, until: 0 })
  }
  const restored = current.size - group.pending.length
  return {
    ...group,
    pending: [...current.values()],
    ...(restored > 0 && { acked: (group.acked ?? 0) - restored }),
  }
}

/**
 * Merges spans that touch. While there are too many, it also merges ones that are close. Some acknowledged
 * mail then counts as skipped, which only makes the mailbox keep it longer.
 */
const mergeSpans = (spans: ReadonlyArray<Span>, maxGap = 0): ReadonlyArray<Span> => {
  const joined: Array<Span> = []
  for (const span of spans
    .filter(({ from, to }) => from < to)
    .toSorted((a, b) => a.lane - b.lane || a.from - b.from)) {
    const last = joined.at(-1)
    if (last?.lane === span.lane && span.from <= last.to + maxGap)
      joined[joined.length - 1] = { ...last, to: Math.max(last.to, span.to) }
    else joined.push(span)
  }
  return joined.length <= maxSpans ? joined : mergeSpans(joined, maxGap * 2 + 1)
}

/** Gives the group mail that its cursors went past while it was delayed. */
export const receiveLate = (group: Group, late: ReadonlyArray<MailRef>): Group => ({
  ...group,
  passed: group.passed + late.length,
  pending: [
    ...group.pending,
    ...late.map(({ id, lane }) => ({ id, lane, deliveries: 0, until: 0, holder: "" })),
  ],
  skipped: late.reduce(
    (spans, place) =>
      mergeSpans(
        spans.flatMap((span) =>
          covers(span, place)
            ? [
                { ...span, to: place.id },
                { ...span, from: place.id + 1 },
              ]
            : span,
        ),
      ),
    group.skipped,
  ),
})

/** Restarts the group at an id, given how many stored messages have that id or a later one. */
export const reset = (state: State, group: Group, id: number, storedFrom: number): Group => {
  const unacknowledged = [
    ...group.skipped,
    ...group.pending.map((entry) => ({ lane: entry.lane, from: entry.id, to: entry.id + 1 })),
    ...lanes.map((lane) => ({ lane, from: group.cursors[lane], to: state.head.laneEnds[lane] })),
  ]
  return {
    ...group,
    cursors: [id, id, id],
    passed: state.head.count - storedFrom - state.delayed.filter((entry) => entry.id < id).length,
    pending: [],
    skipped: mergeSpans(unacknowledged.map((span) => ({ ...span, to: Math.min(span.to, id) }))),
  }
}

export const advance = (cursors: PerLane, lane: Lane, next: number): PerLane =>
  next > cursors[lane] ? withLane(cursors, lane, next) : cursors
