// Finds a call's answer in the server's HTTP response, and passes on whatever else that holds.
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import { endedEarly, readText } from "./body.ts"
import {
  backoffMs,
  getEvents,
  isEventStream,
  type OnMessage,
  readEvents,
  type ResumeState,
} from "./eventStream.ts"
import { classify, fieldsOf, type Frame, type Request, type Response, sameId } from "./frame.ts"
import { httpError } from "./post.ts"
import type { Session, Transport } from "./Session.ts"

interface PendingCall {
  readonly transport: Transport
  readonly session: Session
  readonly request: Request
  answer: Response | undefined
}

const maxFailedResumes = 6

const asAnswerTo = (request: Request, frame: Frame): Response | undefined => {
  if (frame._tag !== "Response") return undefined
  if (sameId(frame.id, request.id)) return frame
  const { error } = frame.message
  if (frame.id !== "null" || typeof fieldsOf(error).code !== "number") return undefined
  // The server refused the call before it read the id. The client needs that id to match the error.
  return { ...frame, text: `{"jsonrpc":"2.0","id":${request.id},"error":${JSON.stringify(error)}}` }
}

/** Returns true once the call has its answer. */
const handleMessage = Effect.fnUntraced(function* (call: PendingCall, text: string) {
  for (const frame of classify(text)) {
    const answer = call.answer === undefined ? asAnswerTo(call.request, frame) : undefined
    if (answer === undefined) yield* call.transport.receive(frame, call.session)
    else call.answer = answer
  }
  return call.answer !== undefined
})

/** Reopens a stream that broke off, until the answer comes or the attempts stop making progress. */
const resumeStream = Effect.fnUntraced(function* (
  call: PendingCall,
  resume: ResumeState,
  onMessage: OnMessage,
) {
  const { transport, session } = call
  const { idleTimeoutMs } = transport
  let failures = 0
  while (call.answer === undefined && resume.lastEventId !== undefined && failures < maxFailedResumes) {
    const previousEventId = resume.lastEventId
    yield* Effect.sleep(backoffMs(resume, failures))
    const status = yield* getEvents(transport, session, { resume, idleTimeoutMs }, onMessage).pipe(
      Effect.map((response) => response.statusCode),
      Effect.catch((error) => (error.timedOut ? Effect.fail(error) : Effect.undefined)),
    )
    if (status === 404 || status === 405) return
    // A server that sets a retry delay wants to be polled, so its empty streams are not failures.
    const isHealthy =
      status === 200 && (resume.lastEventId !== previousEventId || resume.retryMs !== undefined)
    failures = isHealthy ? 0 : failures + 1
  }
})

/** A broken stream is resumed where possible. The call itself is never sent again. */
export const readAnswer = Effect.fnUntraced(function* (
  transport: Transport,
  session: Session,
  request: Request,
  response: IncomingMessage,
) {
  const call: PendingCall = { transport, session, request, answer: undefined }
  if (!isEventStream(response)) {
    const body = yield* readText(response)
    if (body.includes('"jsonrpc"')) yield* handleMessage(call, body)
    return call.answer ?? (yield* httpError(response, body))
  }
  const resume: ResumeState = {}
  const onMessage: OnMessage = (text) => handleMessage(call, text)
  yield* readEvents(response, resume, onMessage)
  if (call.answer === undefined) yield* resumeStream(call, resume, onMessage)
  return call.answer ?? (yield* endedEarly(response))
})
