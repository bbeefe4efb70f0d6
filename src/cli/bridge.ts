import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Endpoint } from "../mcp/bridge/Endpoint.ts"
import { runRelay } from "../mcp/bridge/relay.ts"
import { Stdio } from "../mcp/Stdio.ts"

const count = (name: string, value: number, description: string) =>
  Flag.Int(name).pipe(
    Flag.withDescription(`${description} (default: ${value})`),
    Flag.filter(
      (given) => given >= 1 && given <= 1_000_000,
      () => "a number from 1 to 1000000",
    ),
    Flag.withDefault(value),
  )

export const bridge = Command.make(
  "bridge",
  {
    url: Argument.String("url").pipe(Argument.withDescription("The server's MCP endpoint")),
    headers: Flag.String("header").pipe(
      Flag.withMetavar("'Name: value'"),
      Flag.withDescription("Add a header; repeatable"),
      Flag.atLeast(0),
    ),
    allowHttp: Flag.Boolean("allow-http").pipe(
      Flag.withDescription("Send credentials over plain HTTP beyond loopback"),
      Flag.withDefault(false),
    ),
    maxCalls: count("max-calls", 64, "Calls sent at once; more wait their turn"),
    timeout: count("timeout", 900, "Seconds that the server may stay silent during a call"),
  },
  ({ maxCalls, timeout, ...endpoint }) =>
    Effect.provide(
      runRelay({ maxCalls, idleTimeoutMs: timeout * 1000 }),
      Layer.merge(
        Endpoint.layer({ ...endpoint, key: process.env.MQDESK_KEY }),
        Stdio.layer(process.stdin, process.stdout),
      ),
    ),
).pipe(
  Command.withDescription("Relay a stdio client to any Streamable HTTP server, with the key in MQDESK_KEY"),
  Command.withExamples([
    {
      command: "MQDESK_KEY=… mqdesk bridge http://127.0.0.1:8080/mcp",
      description: "Reach a running mqdesk",
    },
  ]),
)
