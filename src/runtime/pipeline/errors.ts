// The ways in which the pipeline itself refuses or fails a call.
import * as Duration from "effect/Duration"
import { nearest, quote } from "../../lib/schema/nearest.ts"
import { UnknownTool } from "../../toolkit/Pipeline.ts"
import { ToolError } from "../../toolkit/ToolError.ts"
import type { View } from "../View.ts"

export const unknownTool = (name: string, view: View): UnknownTool => {
  const unselected = view.tools.get(name)?.toolset.name
  const listed = view.listedTools.map((tool) => tool.name)
  const [near] = nearest(name, listed, 1)
  const hint =
    unselected !== undefined
      ? `It is in the toolset "${unselected}"; add that to ?toolsets= on the endpoint's URL.`
      : `${near === undefined ? "" : `Did you mean "${near}"? `}tools/list shows what this key may call.`
  return new UnknownTool({ message: `Unknown tool ${quote(name)}. ${hint}` })
}

export const readOnly = new ToolError({
  code: "permission_denied",
  apiCode: "FORBIDDEN",
  message: "the service is in read-only mode, so this tool can't run",
  suggestions: ["Use a read tool, or ask an operator to turn mcp.read_only off."],
})

export const tooFast = (callsPerSecond: number, retryAfterMs: number): ToolError =>
  new ToolError({
    code: "rate_limited",
    message: `this key is over its limit of ${callsPerSecond} calls a second`,
    retryAfterMs,
    suggestions: [`Retry in ${retryAfterMs} ms.`],
  })

export const keyBusy = new ToolError({
  code: "rate_limited",
  message: "this key has too many calls in flight",
  suggestions: ["Let some finish or cancel them, then retry."],
  retryAfterMs: 1000,
})

export const operationBusy = new ToolError({
  code: "rate_limited",
  message: "too many requests are in flight",
})

export const timedOut = (deadline: Duration.Duration): ToolError =>
  new ToolError({
    code: "backend_timeout",
    message: `the call did not finish within ${Duration.format(deadline)}`,
  })

export const tooLarge = (bytes: number, limit: number): ToolError =>
  new ToolError({
    code: "output_too_large",
    message: `the result is ${bytes} bytes, and the limit is ${limit}`,
  })

export const tooMuchUnread = new ToolError({
  code: "rate_limited",
  message: "too many large replies are waiting to be read",
  suggestions: ["Read or close the replies that are open, or ask for less, then retry."],
  retryAfterMs: 1000,
})

/** Not `rate_limited`, which says that a write changed nothing. */
export const resultDropped = new ToolError({
  code: "output_too_large",
  message: "the call ran, but its result was dropped, since too many large replies are waiting to be read",
  suggestions: ["Read or close the replies that are open. Check the call's effect before you repeat it."],
})

export const crashed = new ToolError({ code: "internal_error", message: "the call failed unexpectedly" })

export const unrecorded = new ToolError({
  code: "backend_error",
  message: "the call did not run, since its audit record could not be stored",
  suggestions: ["Retry. If this goes on, ask an operator to check the service's storage."],
})
