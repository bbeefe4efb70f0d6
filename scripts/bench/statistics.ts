import type { Throughput } from "./Suite.ts"

/** The nearest-rank percentile of values sorted in ascending order. */
export const percentile = (sorted: ArrayLike<number>, fraction: number): number =>
  sorted[Math.max(0, Math.ceil(sorted.length * fraction) - 1)] ?? Number.NaN

export const median = (values: ReadonlyArray<number>): number =>
  percentile(Float64Array.from(values).toSorted(), 0.5)

export function throughputOf(
  latencies: ReadonlyArray<number>,
  elapsedMs: number,
  cpuBefore: NodeJS.CpuUsage,
): Throughput {
  const cpu = process.cpuUsage(cpuBefore)
  const sorted = Float64Array.from(latencies).toSorted()
  return {
    callsPerSecond: (sorted.length / elapsedMs) * 1000,
    p50Ms: percentile(sorted, 0.5),
    p99Ms: percentile(sorted, 0.99),
    generatorCpu: (cpu.user + cpu.system) / 1000 / elapsedMs,
  }
}
