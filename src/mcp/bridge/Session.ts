// The conversation with the server. It alone sends, reconnects and keeps deadlines.
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as FiberSet from "effect/FiberSet"
import * as Semaphore from "effect/Semaphore"
import { type Bookmark, cutShort, isEventStream, readEvents, readText } from "./body.ts"
import { Endpoint, RelayError } from "./Endpoint.ts"
import {
  classify,
  declaredVersion,
  fieldsOf,
  type Frame,
  type Notification,
  type Request,
  type Response,
  sameId,
} from "./frame.ts"
import { makeRouting } from "./routing.ts"
import type { Origin } from "./ServerRequests.ts"

export interface SessionOptions {
  readonly silenceMs: number
  /** Takes whatever the server sends, other than the answer to a call. */
  readonly receive: (frame: Frame, origin: Origin) => Effect.Effect<void>
  readonly warn: (text: string) => Effect.Effect<void>
}

/** One session of the server's. A new handshake makes a new one. */
interface Link extends Origin {
  headers: Readonly<Record<string, string>>
}

const posting = { "content-type": "application/json", accept: "application/json, text/event-stream" }
const initialized = '{"jsonrpc":"2.0","method":"notifications/initialized"}'
const briefMs = 30_000
const mostFruitlessResumes = 6

const backoffMs = ({ retryMs }: Bookmark, failures: number) =>
  Math.min(30_000, Math.max(retryMs ?? 250, 10) * 2 ** failures)

const isLost = (response: IncomingMessage, link: Link) =>
  response.statusCode === 404 && "mcp-session-id" in link.headers

const refusal = ({ statusCode, statusMessage }: IncomingMessage, body: string) => {
  const advice = statusCode === 401 ? " Check MQDESK_KEY, or the Authorization given with --header." : ""
  return new RelayError({
    message: `the server gave no answer, only HTTP ${statusCode} ${statusMessage}: ${body.slice(0, 500) || "no body"}${advice}`,
  })
}

export const make = Effect.fnUntraced(function* ({ silenceMs, receive, warn }: SessionOptions) {
  const { send } = yield* Endpoint
  const routing = makeRouting()
  const standalone = yield* FiberHandle.make()
  const background = yield* FiberSet.make()
  const oneHandshake = yield* Semaphore.make(1)
  const inBackground = (effect: Effect.Effect<unknown, RelayError>) =>
    Effect.asVoid(
      FiberSet.run(
        background,
        Effect.catch(effect, (error) => warn(error.message)),
      ),
    )

  const post = (body: string, headers: Link["headers"], patience: number) =>
    send({ method: "POST", headers: { ...posting, ...headers }, body, silenceMs: patience })

  /** Posts a frame that gets no answer. Gives false if the session is lost. */
  const deliver = (text: string, link: Link, headers = link.headers) =>
    Effect.scoped(
      Effect.flatMap(post(text, headers, briefMs), (response) => {
        if ((response.statusCode ?? 0) < 300 || isLost(response, link))
          return Effect.succeed(!isLost(response, link))
        return Effect.flatMap(readText(response), (body) => Effect.fail(refusal(response, body)))
      }),
    )

  const newLink = (): Link => {
    const link: Link = {
      headers: {},
      isLive: () => link === current || link === opening,
      answer: (text) => (link.isLive() ? inBackground(deliver(text, link)) : Effect.void),
    }
    return link
  }
  let current = newLink()
  let opening: Link | undefined
  let handshake: Request | undefined
  let modernVersion: string | undefined

  const reopen = (link: Link, { lastEventId }: Bookmark, patience: number) =>
    send({
      method: "GET",
      headers: {
        accept: "text/event-stream",
        ...link.headers,
        ...(lastEventId && { "last-event-id": lastEventId }),
      },
      silenceMs: patience,
    })

  /** Reads a call's reply to its answer, resuming a stream that breaks off. The call itself is never sent again. */
  const answerIn = Effect.fnUntraced(function* (first: IncomingMessage, request: Request, link: Link) {
    let answer: Response | undefined
    const handle = Effect.fnUntraced(function* (text: string) {
      for (const frame of classify(text)) {
        if (frame._tag !== "Response" || answer !== undefined) yield* receive(frame, link)
        else if (sameId(frame.id, request.id)) answer = frame
        // A refusal from before the server read the id.
        else if (frame.id === "null" && typeof fieldsOf(frame.message.error).code === "number") {
          answer = {
            ...frame,
            text: `{"jsonrpc":"2.0","id":${request.id},"error":${JSON.stringify(frame.message.error)}}`,
          }
        } else yield* receive(frame, link)
      }
      return answer !== undefined
    })

    if (!isEventStream(first)) {
      const body = yield* readText(first)
      if (body.includes('"jsonrpc"')) yield* handle(body)
      return answer ?? (yield* refusal(first, body))
    }
    const bookmark: Bookmark = {}
    yield* readEvents(first, bookmark, handle)
    for (
      let failures = 0;
      bookmark.lastEventId !== undefined && failures < mostFruitlessResumes;
      failures++
    ) {
      if (answer !== undefined) break
      const before = bookmark.lastEventId
      yield* Effect.sleep(backoffMs(bookmark, failures))
      const status = yield* reopen(link, bookmark, silenceMs).pipe(
        Effect.tap((response) =>
          isEventStream(response) ? readEvents(response, bookmark, handle) : Effect.void,
        ),
        Effect.scoped,
        Effect.map((response) => response.statusCode),
        Effect.catch((error) => (error.timedOut ? Effect.fail(error) : Effect.undefined)),
      )
      if (status === 404 || status === 405) break
      if (status === 200 && (bookmark.lastEventId !== before || bookmark.retryMs !== undefined)) failures = -1
    }
    return answer ?? (yield* cutShort(first))
  })

  const initialize = Effect.fnUntraced(function* (request: Request) {
    const link = (opening = newLink())
    const response = yield* post(request.text, {}, briefMs)
    const sessionId = response.headers["mcp-session-id"]
    if (typeof sessionId === "string") link.headers = { "mcp-session-id": sessionId }
    const answer = yield* answerIn(response, request, link)
    const version = fieldsOf(answer.message.result).protocolVersion
    if (typeof version !== "string" || !/^[\w.-]+$/.test(version)) return { answer }
    link.headers = { ...link.headers, "mcp-protocol-version": version }
    return { answer, link }
  }, Effect.scoped)

  /** Replaces a lost session, unseen by the client. Calls that lose it together share one handshake. */
  const renew = (lost: Link): Effect.Effect<void, RelayError> =>
    oneHandshake.withPermit(
      Effect.gen(function* () {
        if (current !== lost || handshake === undefined) return
        const { link, answer } = yield* initialize(handshake)
        if (link === undefined)
          return yield* new RelayError({
            message: `the session was lost, and a new one was refused: ${answer.text.slice(0, 500)}`,
          })
        yield* deliver(initialized, link)
        current = link
        yield* listen(link)
      }),
    )

  /** Keeps the standalone stream open, where the server offers one. */
  const listen = (link: Link): Effect.Effect<void> => {
    const bookmark: Bookmark = {}
    const handle = (text: string) =>
      Effect.as(
        Effect.forEach(classify(text), (frame) => receive(frame, link), { discard: true }),
        false,
      )
    const keepOpen = Effect.gen(function* () {
      let wasOpen = false
      for (let failures = 0; ; failures++) {
        const status = yield* reopen(link, bookmark, 0).pipe(
          Effect.tap((response) =>
            isEventStream(response) ? readEvents(response, bookmark, handle) : Effect.void,
          ),
          Effect.scoped,
          Effect.match({
            onSuccess: (response) => (isEventStream(response) ? "open" : (response.statusCode ?? 0)),
            onFailure: () => 503,
          }),
        )
        // At first, 404 more likely means that the server has no GET route.
        if (status === 404 && wasOpen) return yield* inBackground(renew(link))
        if (status === "open") [wasOpen, failures] = [true, 0]
        else if (status < 500 && status !== 409 && status !== 429) return
        yield* Effect.sleep(backoffMs(bookmark, failures))
      }
    })
    return Effect.asVoid(FiberHandle.run(standalone, keepOpen))
  }

  const call = Effect.fnUntraced(function* (request: Request) {
    const version = declaredVersion(request)
    if (version !== undefined) {
      modernVersion = version
      const patience = request.method === "subscriptions/listen" ? 0 : silenceMs
      const answer = yield* answerIn(
        yield* post(request.text, routing.headersFor(request, version), patience),
        request,
        current,
      )
      routing.learn(request, answer)
      return answer
    }
    if (request.method === "initialize") {
      const { answer, link } = yield* initialize(request)
      if (link !== undefined) [current, handshake, modernVersion] = [link, request, undefined]
      return answer
    }
    let link = current
    let response = yield* post(request.text, link.headers, silenceMs)
    // The server refused the call unread, so sending it again can't run it twice.
    if (isLost(response, link)) {
      yield* renew(link)
      link = current
      response = yield* post(request.text, link.headers, silenceMs)
    }
    return yield* answerIn(response, request, link)
  }, Effect.scoped)

  const notify = Effect.fnUntraced(function* (notification: Notification) {
    const link = current
    const version = declaredVersion(notification) ?? modernVersion
    if (version !== undefined)
      return void (yield* deliver(notification.text, link, routing.headersFor(notification, version)))
    const delivered = yield* deliver(notification.text, link)
    if (notification.method === "notifications/initialized")
      return yield* delivered ? listen(link) : renew(link)
    if (delivered || notification.method === "notifications/cancelled") return
    yield* renew(link)
    yield* deliver(notification.text, current)
  })

  return {
    call,
    notify,
    /** Waits for answers that are still on their way to the server. */
    settled: FiberSet.awaitEmpty(background),
    end: Effect.suspend(() =>
      "mcp-session-id" in current.headers
        ? Effect.andThen(
            FiberHandle.clear(standalone),
            Effect.ignore(
              Effect.scoped(send({ method: "DELETE", headers: current.headers, silenceMs: briefMs })),
            ),
          )
        : Effect.void,
    ),
  }
})
