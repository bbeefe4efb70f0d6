import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as App from "../app.ts"
import * as stdioTransport from "../mcp/stdioTransport.ts"
import { Stdio } from "../mcp/Stdio.ts"
import { brokerFlags, configFlag, loadSettings } from "./settingsFlags.ts"

export const stdio = <E>(extension: App.Extension<E>) =>
  Command.make(
    "stdio",
    {
      config: configFlag,
      settings: brokerFlags,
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
      const settings = yield* loadSettings(input)
      const mcp = { ...settings.mcp, read_only: settings.mcp.read_only || !input.allowWrites }
      const layer = Layer.merge(
        App.stdioLayer({ ...settings, mcp }, extension),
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
