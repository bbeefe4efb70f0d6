import * as Effect from "effect/Effect"
import type { ToolError } from "../../../toolkit/ToolError.ts"
import type { Connection } from "../client/Connection.ts"
import type { Dial } from "../client/dialer.ts"
import { connectionLost, type Disconnected } from "../client/errors.ts"

/** How to connect to an outside broker. */
export interface Link {
  readonly url: string
  readonly dial: Dial
  /** mqdesk's own account there. */
  readonly username: string | undefined
}

/** Opens a connection for one operation, so that losing it never affects the next. */
export const withConnection = <A>(
  { url, dial }: Link,
  use: (connection: Connection) => Effect.Effect<A, ToolError | Disconnected>,
): Effect.Effect<A, ToolError> =>
  Effect.flatMap(dial, use).pipe(
    Effect.catchTag("Disconnected", (loss) => Effect.fail(connectionLost(url, loss))),
    Effect.scoped,
  )
