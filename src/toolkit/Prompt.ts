import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { describeProblems, lenientDecoder } from "../lib/schema/codecs.ts"
import * as JsonShape from "../lib/schema/JsonShape.ts"
import type { Call, Handled, Prepare } from "./Call.ts"
import { forInput, type Touches } from "./Confinement.ts"
import type { Content } from "./Content.ts"
import type { Completer } from "./Resource.ts"
import { invalidArguments } from "./ToolError.ts"

export interface Message {
  readonly role: "user" | "assistant"
  readonly content: Content
}

export interface Prompt<R = never> {
  readonly scope: string
  readonly touches: Touches<never, unknown> | undefined
  readonly descriptor: {
    readonly name: string
    readonly description: string
    readonly arguments: ReadonlyArray<{ name: string; description?: string; required: boolean }>
  }
  readonly prepare: (args: unknown, call: Call) => Prepare<ReadonlyArray<Message>, R>
  readonly complete?: Completer<R> | undefined
}

export const make = <Input, R = never>(options: {
  readonly name: string
  readonly description: string
  readonly scope: string
  readonly input: Schema.Codec<Input, unknown>
  /** Without it, the prompt is closed to confined keys. */
  readonly touches?: Touches<NoInfer<Input>, R>
  readonly render: (input: Input, call: Call) => Handled<ReadonlyArray<Message>, R>
  readonly complete?: Completer<R>
}): Prompt<Exclude<R, Scope.Scope>> => {
  const shape = JsonShape.fromSchema(options.input, "error")
  const decode = lenientDecoder(options.input, shape)
  const prompt: Prompt<R> = {
    scope: options.scope,
    touches: options.touches,
    descriptor: {
      name: options.name,
      description: options.description,
      arguments: Object.entries(shape.properties ?? {}).map(([name, { description }]) => ({
        name,
        ...(description !== undefined && { description }),
        required: shape.required?.includes(name) ?? false,
      })),
    },
    complete: options.complete,
    prepare: (args, call) => {
      const input = decode(args ?? {})
      return Result.isFailure(input)
        ? Effect.fail(invalidArguments(describeProblems(input.failure), "Correct the prompt's arguments."))
        : Effect.succeed({
            run: () => options.render(input.success, call),
            touched: () => forInput(options.touches, input.success),
          })
    },
  }
  return prompt as Prompt<Exclude<R, Scope.Scope>>
}
