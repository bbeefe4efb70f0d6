// MCP over Streamable HTTP, at /mcp.
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type * as HttpServerRequest from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import { RateLimit } from "../access/RateLimit.ts"
import { Settings } from "../config/Settings.ts"
import { readBody } from "../http/body.ts"
import { OAuth } from "../http/OAuth.ts"
import { refusal, tooMany } from "../http/refusal.ts"
import { BoundedMap } from "../lib/BoundedMap.ts"
import { alwaysPresent } from "../runtime/View.ts"
import type { Client } from "../toolkit/Call.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { Catalog } from "../toolkit/Catalog.ts"
import { addPublicRoute, entrance } from "../toolkit/Http.ts"
import * as Toolset from "../toolkit/Toolset.ts"
import { failed, type Peer, progressToken } from "./answer.ts"
import { Dispatcher } from "./Dispatcher.ts"
import * as httpReply from "./httpReply.ts"
import { revisionOf } from "./httpRevision.ts"
import { type Id, invalidRequest, type Message, parse, type RpcError, type RpcRequest } from "./jsonrpc.ts"
import { declaredVersion } from "./revisions.ts"
import { Sessions } from "./Sessions.ts"

type Request = HttpServerRequest.HttpServerRequest

const refuse = (id: Id | null, error: RpcError) => httpReply.whole(failed(id, error))

const disabled = refusal(404, "NOT_FOUND", "The MCP endpoint is turned off by mcp.enabled.")
const wrongMethod = refusal(
  405,
  "METHOD_NOT_ALLOWED",
  "Send JSON-RPC with POST, or end a session with DELETE.",
  {
    allow: "POST, DELETE",
  },
)
const notAcceptable = refuse(
  null,
  invalidRequest("Accept must allow application/json or text/event-stream", 406),
)
const noSession = invalidRequest("The session has ended or is unknown; send initialize again", 404)

// A client sends the same URL with every request.
const parsedUrls = new BoundedMap<string, Client["options"]>(1000)

const optionsOf = (url: string) =>
  parsedUrls.getOrSet(url, () => Object.fromEntries(new URLSearchParams(url.replace(/^[^?]*/, ""))))

const clientOf = (request: Request, caller: Caller, sessionId: string | undefined): Client => {
  const options = optionsOf(request.url)
  return { caller, sessionId, options, address: Option.getOrUndefined(request.remoteAddress) }
}

const singleRequest = (message: Message | Array<Message>) =>
  !Array.isArray(message) && message._tag === "Request" ? message : undefined

const sessionMetrics = (sessions: Sessions["Service"]) =>
  Toolset.make({
    name: alwaysPresent,
    description: "MCP sessions",
    metrics: Effect.sync(() => [
      {
        name: "sessions_active",
        description: "Sessions that made a request in the last five minutes.",
        value: sessions.activeCount(),
      },
    ]),
  })

/** Sends the reply to a message whose session and revision are known, as JSON or as an event stream. */
const makeRespond = Effect.gen(function* () {
  const oauth = Option.getOrUndefined(yield* Effect.serviceOption(OAuth))
  const dispatcher = yield* Dispatcher

  const scopeChallenge = (request: RpcRequest, caller: Caller) => {
    const { name } = request.params
    return request.method === "tools/call" && typeof name === "string"
      ? oauth?.stepUp(caller, name)
      : undefined
  }

  return (http: Request, message: Message | Array<Message>, peer: Peer, accepts: httpReply.Accepts) => {
    const request = singleRequest(message)
    const challenge = request && scopeChallenge(request, peer.client.caller)
    if (challenge !== undefined) {
      // The pipeline still refuses the call, and so audits it.
      return Effect.map(dispatcher.handle(message, peer), (reply) =>
        httpReply
          .whole(reply)
          .pipe(
            HttpServerResponse.setStatus(403),
            HttpServerResponse.setHeader("www-authenticate", challenge),
          ),
      )
    }
    const wantsProgress = request !== undefined && accepts.events && progressToken(request) !== undefined
    // A stream's status is sent before its reply is known.
    if (wantsProgress && !dispatcher.isRefused(request, peer))
      return httpReply.streamed(http, (notify) => dispatcher.handle(request, { ...peer, notify }))
    // Replies that are written back to back wake the reader once rather than once each.
    return Effect.flatMap(dispatcher.handle(message, peer), (reply) =>
      Effect.as(Effect.yieldNow, httpReply.confirmed(http, reply, accepts)),
    )
  }
})

const makePost = Effect.gen(function* () {
  const { limits } = yield* Settings
  const rateLimit = yield* RateLimit
  const sessions = yield* Sessions
  const dispatcher = yield* Dispatcher
  const respond = yield* makeRespond

  const initialize = (request: RpcRequest, caller: Caller, accepts: httpReply.Accepts) => {
    const waitMs = rateLimit.takeSession(caller.name)
    if (waitMs > 0)
      return tooMany("This key starts sessions too fast. Reuse one, or send requests without one.", waitMs)
    const reply = dispatcher.initialize(request)
    const response = httpReply.whole(reply, accepts)
    if (reply.revision === undefined) return response
    return HttpServerResponse.setHeader(
      response,
      "mcp-session-id",
      sessions.issue(caller, reply.revision.version),
    )
  }

  return Effect.fnUntraced(function* (request: Request, caller: Caller) {
    const { headers } = request
    const accepts = httpReply.parseAccept(headers.accept)
    if (!accepts.json && !accepts.events) return notAcceptable
    const body = yield* readBody(request, caller, limits.request_bytes)
    if (typeof body !== "string") return body
    const parsed = parse(body, limits.batch_length)
    if (Result.isFailure(parsed)) return refuse(null, parsed.failure)
    const message = parsed.success
    const single = singleRequest(message)
    if (single?.method === "initialize" && declaredVersion(single.params) === undefined)
      return initialize(single, caller, accepts)

    const id = single?.id ?? null
    const sessionId = headers["mcp-session-id"]
    const session = sessionId ? yield* sessions.find(caller, sessionId) : undefined
    const named = revisionOf(dispatcher.revisions, headers, message, session?.version)
    if (Result.isFailure(named)) return refuse(id, named.failure)
    const revision = named.success
    if (revision.handshake && sessionId && session === undefined) return refuse(id, noSession)

    const client = clientOf(request, caller, revision.handshake ? session?.id : undefined)
    return yield* respond(request, message, { client, revision, traceparent: headers.traceparent }, accepts)
  })
})

export const layer = HttpRouter.use(
  Effect.fnUntraced(function* (router) {
    const { mcp } = yield* Settings
    const sessions = yield* Sessions
    const dispatcher = yield* Dispatcher
    const post = yield* makePost

    const endSession = Effect.fnUntraced(function* (request: Request, caller: Caller) {
      const sessionId = request.headers["mcp-session-id"]
      if (!sessionId) return refuse(null, invalidRequest("DELETE needs an Mcp-Session-Id header"))
      const session = yield* sessions.find(caller, sessionId)
      if (session === undefined) return refuse(null, noSession)
      yield* sessions.end(session)
      yield* dispatcher.endSession(session.id, clientOf(request, caller, session.id))
      return HttpServerResponse.empty({ status: 204 })
    }, Effect.uninterruptible)

    const handle = (request: Request, caller: Caller) => {
      if (request.method === "POST") return post(request, caller)
      return request.method === "DELETE" ? endSession(request, caller) : Effect.succeed(wrongMethod)
    }

    yield* (yield* Catalog).register(sessionMetrics(sessions))
    if (mcp.enabled) yield* router.add("*", "/mcp", entrance(handle))
    else yield* addPublicRoute("*", "/mcp", disabled)
  }),
)
