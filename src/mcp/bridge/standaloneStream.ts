// The GET stream, on which a server sends the requests and notifications that belong to no call.
import * as Effect from "effect/Effect"
import { backoffMs, getEvents, isEventStream, type OnMessage, type ResumeState } from "./eventStream.ts"
import { classify } from "./frame.ts"
import type { Session, Transport } from "./Session.ts"

const isTemporary = (status: number) => status >= 500 || status === 409 || status === 429

/** Reopens the stream with backoff whenever it ends, until the server refuses it for good. */
export const keepStreamOpen = Effect.fnUntraced(function* (
  transport: Transport,
  session: Session,
  onSessionLost: Effect.Effect<void>,
) {
  const resume: ResumeState = {}
  const onMessage: OnMessage = (text) =>
    Effect.as(
      Effect.forEach(classify(text), (frame) => transport.receive(frame, session), { discard: true }),
      false,
    )
  let wasOpen = false
  for (let failures = 0; ; failures++) {
    const response = yield* getEvents(transport, session, { resume, idleTimeoutMs: 0 }, onMessage).pipe(
      // A network failure is retried.
      Effect.catch(() => Effect.undefined),
    )
    if (response !== undefined && isEventStream(response)) {
      wasOpen = true
      failures = 0
    } else if (response !== undefined) {
      // If the stream has never opened, 404 more likely means that the server has no GET route.
      if (response.statusCode === 404 && wasOpen) return yield* onSessionLost
      if (!isTemporary(response.statusCode ?? 0)) return
    }
    yield* Effect.sleep(backoffMs(resume, failures))
  }
})
