import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

/** The lines that `serve` prints once it is ready, such as the address of another port. */
export class Banner extends Context.Service<
  Banner,
  {
    /** The line may end up in a log, so it holds no secret. */
    readonly add: (line: string) => Effect.Effect<void>
    readonly lines: ReadonlyArray<string>
  }
>()("mqdesk/toolkit/Banner") {
  static readonly layer = Layer.sync(Banner, () => {
    const lines: Array<string> = []
    return { lines, add: (line) => Effect.sync(() => void lines.push(line)) }
  })
}
