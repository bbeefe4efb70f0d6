// A timer follows the mail that it is for, and is erased with it, so that expiries can be listed without reading payloads.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { searchSorted, sortInTurns } from "../../lists.ts"
import { lanes } from "../../rules/state.ts"
import { type Expiry, maxExpiriesListed } from "../MailStore.ts"
import { WeightedCache } from "../WeightedCache.ts"
import type { Records } from "./records.ts"

const Timer = Schema.Struct({ at: Schema.Int, id: Schema.Int, lane: Schema.Literals(lanes) })
type Known = Expiry & { readonly seq: number }

/** More timers than this are read in bulk. */
const maxReadSingly = 32
const maxCachedTimers = 500_000
const weightOfList = 100

const inOrder = (a: Omit<Expiry, "lane">, b: Omit<Expiry, "lane">) => a.at - b.at || a.id - b.id

export const packTimer = (records: Records, uid: number, timer: Expiry) =>
  records.pack(records.subject(`timer.${uid}.${timer.id}`), timer)

export const makeExpiries = (records: Records) => {
  const readOne = records.reader(Timer)
  const readMany = records.bulkReader(Timer)
  /** By mailbox: the timers read so far, earliest first, and the stream sequence from which to look for more. */
  const lists = new WeightedCache<number, { nextSeq: number; known: ReadonlyArray<Known> }>(maxCachedTimers)
  const timersOf = (uid: number) => records.subject(`timer.${uid}.*`)

  const readFrom = Effect.fnUntraced(function* (uid: number, firstSeq: number) {
    const timers: Array<Known> = []
    const nextSeq = () => (timers.at(-1)?.seq ?? firstSeq - 1) + 1
    // The last read is always a single one, since only the stream's leader knows that there is no more.
    for (let singly = 1; ; singly++) {
      const found = yield* readOne({ seq: nextSeq(), next_by_subj: timersOf(uid) })
      if (found === undefined) return { timers, nextSeq: nextSeq() }
      timers.push({ ...found.meta, seq: found.seq })
      if (singly % maxReadSingly === 0)
        yield* readMany(
          timersOf(uid),
          nextSeq(),
          // The single read that follows says what is wrong with one that can't be read.
          (seq, timer) => (timer ? void timers.push({ ...timer, seq }) : "stop"),
        )
    }
  })

  /** Those whose mail has not been removed since they were read. */
  const stillStored = Effect.fnUntraced(function* (uid: number, timers: ReadonlyArray<Known>) {
    if (timers.length <= 8 * maxReadSingly) {
      const exists = ({ seq }: Known) => Effect.map(readOne({ seq }), Boolean)
      return yield* Effect.filter(timers, exists, { concurrency: maxReadSingly })
    }
    const seqs = timers.map((timer) => timer.seq)
    const [first, last] = [Math.min(...seqs), Math.max(...seqs)]
    const stored = new Set<number>()
    yield* readMany(timersOf(uid), first, (seq) => {
      stored.add(seq)
      return seq >= last ? "stop" : undefined
    })
    return timers.filter((timer) => stored.has(timer.seq))
  })

  return Effect.fnUntraced(function* (uid: number, now: number, after?: Omit<Expiry, "lane">) {
    const cached = lists.get(uid) ?? { nextSeq: 1, known: [] }
    const { timers, nextSeq } = yield* readFrom(uid, cached.nextSeq)
    const all = yield* sortInTurns(timers, inOrder, cached.known)
    const start = after === undefined ? 0 : searchSorted(all, (timer) => inOrder(timer, after) <= 0)
    const dueEnd = searchSorted(all, (timer) => timer.at <= now)
    const end = Math.max(start, Math.min(dueEnd, start + maxExpiriesListed))
    const listed = all.slice(start, end)
    const due = cached.known.length === 0 ? listed : yield* stillStored(uid, listed)
    // A timer is forgotten only once it is seen to be gone, since the commit that follows may fail.
    const known = due.length === listed.length ? all : all.slice(0, start).concat(due, all.slice(end))
    lists.set(uid, { nextSeq, known }, known.length + weightOfList)
    return { due, next: all[end]?.at ?? null }
  })
}
