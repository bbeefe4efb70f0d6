// A day of samples, and the rates that follow from them.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { Sessions } from "./Sessions.ts"
import { Traffic } from "./Traffic.ts"

const sampleSeconds = 10
export const historySeconds = 86_400

type Metrics = Readonly<Record<string, number>>

export class Monitor extends Context.Service<
  Monitor,
  {
    /** When the broker started. */
    readonly startedAt: number
    readonly retained: () => { readonly count: number; readonly max: number }
    readonly current: () => Metrics
    /** Oldest first. Message counts are those since the sample before. */
    readonly history: (seconds: number) => ReadonlyArray<Metrics>
  }
>()("mqdesk/mqtt/Monitor") {}

export const monitor = Effect.fnUntraced(function* (countRetained: () => number) {
  const clock = yield* Clock.Clock
  const sessions = yield* Sessions
  const { totals } = yield* Traffic
  const samples: Array<Metrics & { readonly time_stamp: number }> = []
  let peakRetained = 0

  const retained = () => {
    const count = countRetained()
    peakRetained = Math.max(peakRetained, count)
    return { count, max: peakRetained }
  }

  const gauges = () => {
    const { connected, sessions: connections, subscriptions, topics } = sessions.counts()
    return { connections, live_connections: connected, subscriptions, topics }
  }

  const read = () => ({
    at: clock.currentTimeMillisUnsafe(),
    received: totals["messages.received"],
    sent: totals["messages.sent"],
    dropped: totals["messages.dropped"],
  })
  let last = read()
  // Rates are measured from the sample before the last, so that their interval is never too short.
  let beforeLast = last

  const sample = () => {
    beforeLast = last
    last = read()
    retained()
    samples.push({
      time_stamp: last.at,
      ...gauges(),
      received: last.received - beforeLast.received,
      sent: last.sent - beforeLast.sent,
      dropped: last.dropped - beforeLast.dropped,
    })
    if (samples.length > historySeconds / sampleSeconds) samples.shift()
  }
  sample()
  yield* Jobs.start(
    "sample MQTT traffic",
    Effect.sync(sample).pipe(Effect.delay(sampleSeconds * 1000), Effect.forever),
  )

  return Monitor.of({
    startedAt: last.at,
    retained,
    current: () => {
      const now = read()
      const seconds = Math.max(1, (now.at - beforeLast.at) / 1000)
      const rate = (name: keyof typeof now) => Number(((now[name] - beforeLast[name]) / seconds).toFixed(2))
      return {
        ...gauges(),
        retained_msg_count: retained().count,
        received_msg_rate: rate("received"),
        sent_msg_rate: rate("sent"),
        dropped_msg_rate: rate("dropped"),
      }
    },
    history: (seconds) => {
      const since = clock.currentTimeMillisUnsafe() - seconds * 1000
      return samples.filter(({ time_stamp }) => time_stamp >= since)
    },
  })
})
