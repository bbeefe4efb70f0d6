import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Stdio } from "../mcp/Stdio.ts"
import * as stdioTransport from "../mcp/stdioTransport.ts"
import { stdioLayer } from "./layers.ts"
import type { Plugins } from "./plugins.ts"
import { loadSettings, stdioInput } from "./settingsFlags.ts"

export const stdio = (plugins: Plugins) =>
  Command.make(
    "stdio",
    {
      ...stdioInput(plugins),
      allowWrites: Flag.Boolean("allow-writes").pipe(
        Flag.withDescription("Also serve tools that publish or change things"),
        Flag.withDefault(false),
      ),
      toolsets: Flag.String("toolsets").pipe(
        Flag.withMetavar("a,b"),
        Flag.withDescription("Tool groups to serve, or all"),
        Flag.withDefault("core"),
      ),
    },
    Effect.fnUntraced(function* (input) {
      const settings = yield* loadSettings(plugins, input)
      const mcp = { ...settings.mcp, read_only: settings.mcp.read_only || !input.allowWrites }
      const layer = Layer.merge(
        stdioLayer({ ...settings, mcp }, plugins),
        Stdio.layer(process.stdin, process.stdout),
      )
      yield* Effect.provide(stdioTransport.serve(input.toolsets), layer)
    }),
  ).pipe(
    Command.withDescription("Serve MCP on stdio for the configured outside brokers, read-only by default"),
    Command.withExamples([
      { command: "mqdesk stdio --rocketmq main=127.0.0.1:9876", description: "Diagnose a cluster" },
    ]),
  )
