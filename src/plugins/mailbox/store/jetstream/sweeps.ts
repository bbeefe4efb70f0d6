// A marker under `sweep.m<minute>.<mailbox>` says that something in the mailbox has expired by that minute.
import * as Effect from "effect/Effect"
import type { Records } from "./records.ts"
import { nameIn, toToken } from "./subjects.ts"

const minuteMs = 60_000

export const sweepMinuteOf = (time: number): number => Math.ceil(time / minuteMs)

export const packSweepMarker = (records: Records, name: string, minute: number) =>
  records.pack(records.subject(`sweep.m${minute}.${toToken(name)}`), null)

const minuteIn = (marker: string) => Number(marker.split(".").at(-2)?.slice(1))

export const makeNamesToSweep = ({ purge, subject, subjects }: Records) => {
  // Markers are removed only at the next call, when their sweep is over, so that a crash in between loses none.
  let sweptMinutes = new Set<number>()
  return Effect.fnUntraced(function* (now: number) {
    for (const minute of sweptMinutes) yield* purge(subject(`sweep.m${minute}.*`))
    const due = (yield* subjects(subject("sweep.*.*"))).filter((marker) => minuteIn(marker) * minuteMs <= now)
    sweptMinutes = new Set(due.map(minuteIn))
    return [...new Set(due.map(nameIn))]
  })
}
