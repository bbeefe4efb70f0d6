// Sends one session's requests: connects on first use, signs, fails over between NameServers and reads replies.
import { createHmac } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { withRequestSpan } from "../../../lib/requestSpan.ts"
import { AdminError } from "../AdminError.ts"
import type { Endpoint } from "../AdminSession.ts"
import { redact, redacted } from "../redact.ts"
import { Connection, splitAddress, type Transport } from "./Connection.ts"
import { type Failure, refusal, socketFailure, unreadable } from "./failures.ts"
import type { Fields, Frame } from "./frame.ts"
import { replyCodes, type Request, requestNames } from "./requests.ts"

export interface Target extends Transport {
  /** The one that answered last moves to the front, so later sessions don't wait for a dead one. */
  readonly nameServers: Array<string>
  readonly credentials:
    | { readonly accessKey: string; readonly secretKey: Redacted.Redacted<string> }
    | undefined
}

export interface Client {
  readonly askNameServer: <A>(request: Request<A>) => Effect.Effect<A, AdminError>
  readonly ask: <A>(broker: Endpoint, request: Request<A>) => Effect.Effect<A, AdminError>
}

const maxMessageLength = 400

function signed(fields: Fields, { credentials }: Target): Fields {
  if (credentials === undefined) return fields
  const all: Fields = { ...fields, AccessKey: credentials.accessKey }
  const content = Object.keys(all)
    .toSorted()
    .map((name) => all[name])
    .join("")
  return {
    ...all,
    Signature: createHmac("sha1", Redacted.value(credentials.secretKey)).update(content).digest("base64"),
  }
}

const read = <A>(request: Request<A>, reply: Frame): Effect.Effect<A, Failure> => {
  if (reply.code === replyCodes.success)
    return Effect.try({ try: () => request.read(reply), catch: unreadable })
  return request.absent?.when(reply) ? Effect.succeed(request.absent.value) : Effect.fail(refusal(reply))
}

const wholeWord = (word: string) => new RegExp(`(?<![\\w-])${word.replace(/\W/g, "\\$&")}(?![\\w-])`, "gi")

export const makeClient = Effect.fnUntraced(function* (
  target: Target,
): Effect.fn.Return<Client, never, Scope.Scope> {
  const connections = new Map<string, Connection>()
  let isClosed = false
  yield* Effect.addFinalizer(() => {
    isClosed = true
    return Effect.forEach(connections.values(), ({ close }) => close, {
      concurrency: "unbounded",
      discard: true,
    })
  })

  const connectionTo = (address: string) =>
    Effect.suspend(() => {
      if (isClosed) return Effect.die(new Error("a RocketMQ session was used after its Scope closed"))
      return Effect.try({
        try: () => {
          const connection = connections.get(address) ?? new Connection(address, target)
          connections.set(address, connection)
          return connection
        },
        catch: socketFailure,
      })
    })

  const exchange = <A>(address: string, request: Request<A>, fields: Fields) =>
    connectionTo(address).pipe(
      Effect.flatMap((connection) => connection.send(request.code, fields)),
      Effect.flatMap((reply) => read(request, reply)),
    )

  // A bare host name or access key looks like any word, so `redact` can't find it.
  const toAdminError = (source: string) => (failure: Failure) => {
    const hosts = [...target.nameServers, ...connections.keys()].map((address) => splitAddress(address).host)
    const text = [...hosts, target.credentials?.accessKey ?? ""]
      .filter((word) => word !== "")
      .reduce((rest, word) => rest.replace(wholeWord(word), redacted), redact(failure.text))
    return new AdminError({
      reason: failure.reason,
      source,
      message: `${source} ${text}`.slice(0, maxMessageLength),
    })
  }

  const moveToFront = (address: string) =>
    Effect.sync(() =>
      target.nameServers.unshift(...target.nameServers.splice(target.nameServers.indexOf(address), 1)),
    )

  /** Runs the attempt in the request's span, and names the server in its failure. */
  const send = <A>(source: string, request: Request<A>, attempt: Effect.Effect<A, Failure>) =>
    withRequestSpan(`rocketmq ${requestNames[request.code]}`, attempt, ({ reason }) => reason, {
      "rocketmq.server": source,
    }).pipe(Effect.mapError(toAdminError(source)))

  const tryNameServers = <A>(request: Request<A>) =>
    Effect.suspend(() =>
      Effect.firstSuccessOf(
        target.nameServers.map((address) =>
          Effect.tap(exchange(address, request, request.fields), moveToFront(address)),
        ),
      ),
    )

  return {
    ask: (broker, request) =>
      send(broker.brokerName, request, exchange(broker.address, request, signed(request.fields, target))),
    askNameServer: (request) => send("NameServer", request, tryNameServers(request)),
  }
})
