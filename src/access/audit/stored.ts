// The audit log in the store. A write's record goes in before the write runs, and its outcome follows.
import { randomBytes } from "node:crypto"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import {
  type AuditGroup,
  type AuditRecord,
  AuditStore,
  isRecord,
  type Outcome,
} from "../../store/AuditStore.ts"
import { AuditLog, type Intent, outcomeUnknown, running, type Write, type WriteKind } from "./AuditLog.ts"
import { type Group, makeGroups } from "./groups.ts"
import { makeRefusalCounts, refusals } from "./refusals.ts"

type OpenGroup = Effect.Success<ReturnType<typeof makeGroups>>

const withOutcome = (
  { id: _, provisional: __, ...record }: AuditRecord,
  outcome: Outcome | undefined,
): AuditRecord =>
  outcome === undefined
    ? record
    : {
        ...record,
        result: outcome[1],
        durationMs: outcome[2],
        access: refusals.has(outcome[1]) ? "read" : "write",
      }

/** Reading from the newest, an outcome comes before its record, so few are held at a time. */
const joinOutcomes = (unstored: ReadonlyMap<string, Outcome>) => {
  const outcomes = new Map(unstored)
  const shownOnce = new Set<string>()
  return (group: AuditGroup): Array<AuditRecord> =>
    group.toReversed().flatMap((entry) => {
      if (!isRecord(entry)) {
        outcomes.set(entry[0], entry)
        return []
      }
      if (entry.id === undefined) return entry
      const outcome = unstored.get(entry.id) ?? outcomes.get(entry.id)
      outcomes.delete(entry.id)
      if (shownOnce.delete(entry.id)) return []
      const record = withOutcome(entry, outcome)
      if (entry.provisional && record.access === "write") shownOnce.add(entry.id)
      return record
    })
}

/** Only a write has an id. Each field is spelled out, since a spread costs a light call a thirtieth of its time. */
const recordOf = (intent: Intent, result: string, durationMs: number, id: string | undefined) => {
  const { time, from, key, operation, address, targets } = intent
  const access = id === undefined ? "read" : "write"
  // Fields that are undefined don't reach the stored JSON.
  return { time, access, from, key, operation, result, durationMs, address, targets, id } as AuditRecord
}

const makeRecord = (openGroup: OpenGroup): AuditLog["Service"]["record"] => {
  // Calls that are over their limit cost a caller nothing, so each group counts them in one record.
  const limited = new WeakMap<Group, Map<string, { count?: number }>>()
  return (intent, result, durationMs) => {
    const group = openGroup(false)
    const record = recordOf(intent, result, durationMs, undefined)
    if (result !== "rate_limited") return void group.entries.push(record)
    const known = limited.get(group) ?? new Map<string, { count?: number }>()
    const identity = `${intent.key}\n${intent.from}\n${intent.operation}\n${intent.address}`
    const first = known.get(identity)
    if (first !== undefined) first.count = (first.count ?? 1) + 1
    else {
      limited.set(group, known.set(identity, record))
      group.entries.push(record)
    }
  }
}

const grouped = (openGroup: OpenGroup, record: AuditRecord) => {
  const { entries, stored } = openGroup(true)
  entries.push(record)
  const storeOutcome = (outcome: Outcome) => Effect.sync(() => void openGroup(false).entries.push(outcome))
  return { stored: Deferred.await(stored), storeOutcome }
}

/** The record of a write that is likely to be refused goes among the reads, and among the writes only if it isn't. */
const provisional = (reads: OpenGroup, writes: OpenGroup, write: AuditRecord) => {
  const record = { ...write, provisional: true } as const
  const { stored, storeOutcome } = grouped(reads, record)
  const promote = (outcome: Outcome) =>
    Effect.sync(() => void (refusals.has(outcome[1]) || writes(false).entries.push(record, outcome)))
  return {
    stored,
    storeOutcome: (outcome: Outcome) => Effect.andThen(promote(outcome), storeOutcome(outcome)),
  }
}

const make = Effect.gen(function* () {
  const store = yield* AuditStore
  const idPrefix = randomBytes(6).toString("base64url")
  let begun = 0
  /** The outcomes of this process's writes, from their start until the store has them. */
  const unstored = new Map<string, Outcome>()
  const forget = (entries: AuditGroup) => {
    for (const entry of entries) if (!isRecord(entry)) unstored.delete(entry[0])
  }
  const lanes = {
    read: yield* makeGroups("read", forget),
    write: yield* makeGroups("write", forget),
    administrator: yield* makeGroups("administrator", forget),
  }
  const refused = makeRefusalCounts()

  // Management writes are few, and each key's are a lane of their own.
  const alone = (record: AuditRecord) => {
    const lane = `management:${record.key}` as const
    const storeOutcome = (outcome: Outcome) =>
      store.append(lane, [outcome]).pipe(
        Effect.ignore({ log: "Error" }),
        Effect.map(() => forget([outcome])),
      )
    return { stored: Effect.uninterruptible(store.append(lane, [record])), storeOutcome }
  }

  const put = (record: AuditRecord, kind: WriteKind) => {
    if (kind === "management") return alone(record)
    return refused.isOftenRefused(record.key, record.time)
      ? provisional(lanes.read, lanes[kind], record)
      : grouped(lanes[kind], record)
  }

  const begin = (intent: Intent, kind: WriteKind): Write => {
    const id = idPrefix + (begun++).toString(36)
    unstored.set(id, [id, running, 0])
    const record = recordOf(intent, outcomeUnknown, 0, id)
    const { stored, storeOutcome } = put(record, kind)
    const end: Write["end"] = (result, durationMs) => {
      const outcome = [id, result, durationMs] as const
      unstored.set(id, outcome)
      if (refusals.has(result)) refused.add(intent.key, intent.time)
      return storeOutcome(outcome)
    }
    return { stored, end }
  }

  const newestFirst = Stream.suspend(() =>
    Stream.flattenIterable(Stream.map(store.newestFirst, joinOutcomes(unstored))),
  )
  return { record: makeRecord(lanes.read), begin, newestFirst }
})

export const layer = Layer.effect(AuditLog, make)
