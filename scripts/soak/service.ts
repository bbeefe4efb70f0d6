// The service under soak, in a process of its own. It answers each message with what it holds.
import * as Effect from "effect/Effect"
import * as FiberDiagnostics from "effect/FiberDiagnostics"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Supervisor from "effect/Supervisor"
import { serveLayer } from "../../src/cli/layers.ts"
import { builtIn } from "../../src/cli/plugins.ts"
import * as Config from "../../src/config/load.ts"
import { Listener } from "../../src/http/Listener.ts"

export interface Usage {
  readonly sockets: number
  readonly fibers: number
  readonly heap: number
}

const values = JSON.parse(process.env.SOAK_SETTINGS ?? "{}")
const settings = Effect.runSync(Config.resolve(builtIn, [{ origin: "the soak", values }]))
const fibers = FiberDiagnostics.makeUnsafe()
const runtime = ManagedRuntime.make(
  Layer.provideMerge(serveLayer(settings, builtIn), Supervisor.layer(fibers)),
)
const { url } = await runtime.runPromise(Listener)

process.on("disconnect", () => process.exit(1))
process.on("message", () => {
  gc?.()
  const heap = process.memoryUsage().heapUsed
  // Unlike the list of active resources, the report has sockets that don't keep the process alive.
  const { libuv } = process.report.getReport() as { libuv: ReadonlyArray<{ type: string }> }
  const sockets = libuv.filter(({ type }) => type === "tcp").length
  process.send?.({ sockets, fibers: FiberDiagnostics.snapshotUnsafe(fibers).length, heap } satisfies Usage)
})
process.send?.(url)
