import { generateLoad, type Workload } from "./load.ts"
import type { Server } from "./servers.ts"
import { median } from "./statistics.ts"
import type { Comparison, Throughput } from "./Suite.ts"

/** A workload over HTTP, or a function that runs some other load for so many seconds. */
export type Contender = Workload | ((seconds: number) => Promise<Throughput>)

interface RoundsOptions {
  readonly warmUpSeconds?: number
  readonly rounds?: number
  readonly seconds?: number
  readonly connections?: number
}

/**
 * Warms each workload up, then runs them in turn for several rounds and keeps each figure's median.
 * V8 takes about three seconds of load to compile a server.
 * Taking turns spreads a noisy machine's slow spells over all of them.
 */
export async function measureInRounds<Name extends string>(
  workloads: Record<Name, Contender>,
  { warmUpSeconds = 4, rounds = 5, seconds = 1.5, ...load }: RoundsOptions = {},
): Promise<Record<Name, Throughput>> {
  const contenders = Object.entries<Contender>(workloads).map(([name, workload]) => ({
    name,
    run:
      typeof workload === "function"
        ? workload
        : (time: number) => generateLoad(workload, { ...load, seconds: time }),
    results: [] as Array<Throughput>,
  }))
  for (const { run } of contenders) await run(warmUpSeconds)
  for (let round = 0; round < rounds; round++) {
    for (const { run, results } of contenders) results.push(await run(seconds))
  }
  const entries = contenders.map(({ name, results }) => [name, medians(results)])
  return Object.fromEntries(entries) as Record<Name, Throughput>
}

function medians(results: ReadonlyArray<Throughput>): Throughput {
  const of = (figure: keyof Throughput) => median(results.map((result) => result[figure]))
  return {
    callsPerSecond: of("callsPerSecond"),
    p50Ms: of("p50Ms"),
    p99Ms: of("p99Ms"),
    generatorCpu: of("generatorCpu"),
  }
}

/** The target applies to calls per second. */
export const compareThroughput = (
  label: string,
  ours: Throughput,
  peer: Throughput,
  target?: Comparison["target"],
): Array<Comparison> => [
  { label: `${label}: calls/s`, ours: ours.callsPerSecond, peer: peer.callsPerSecond, target },
  { label: `${label}: p50 (ms)`, ours: ours.p50Ms, peer: peer.p50Ms },
  { label: `${label}: p99 (ms)`, ours: ours.p99Ms, peer: peer.p99Ms },
  { label: `${label}: generator CPU (cores)`, ours: ours.generatorCpu, peer: peer.generatorCpu },
]

/** What `peers/bare.ts` reaches, in the place of ours. */
export const compareLimit = (label: string, bare: Throughput, peer: Throughput): Comparison => ({
  label: `${label}, by bare node:http in mqdesk's place: calls/s`,
  ours: bare.callsPerSecond,
  peer: peer.callsPerSecond,
})

/** Call this right after the load. The target applies to RSS after load. */
export const compareFootprint = async (
  ours: Server,
  peer: Server,
  target?: Comparison["target"],
): Promise<Array<Comparison>> => [
  { label: "RSS after load (MiB)", ours: await ours.rssMib(), peer: await peer.rssMib(), target },
  { label: "Idle RSS (MiB)", ours: ours.idleRssMib, peer: peer.idleRssMib },
  { label: "Start to ready (ms)", ours: ours.startMs, peer: peer.startMs },
]
