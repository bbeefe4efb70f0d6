// The handlers of the Mq9 group, and the one way to call them. The tools and the native responder
// both call them in process, which spares `RpcServer`'s per-call copying.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Headers from "effect/http/Headers"
import * as Layer from "effect/Layer"
import * as Rpc from "effect/rpc/Rpc"
import { RequestId } from "effect/rpc/RpcMessage"
import type { MailboxError } from "./MailboxError.ts"
import { Mailboxes } from "./Mailboxes.ts"
import { type CommandName, type Input, Mq9, type Output, type Requester } from "./protocol.ts"
import { Registry } from "./registry/Registry.ts"

/** What `runCommand` needs, and `layer` provides. */
export type Mq9Handlers = { [Name in CommandName]: Rpc.Handler<Name> }[CommandName]

/** The annotation of an RPC client that says who it is. */
class ClientRequester extends Context.Service<ClientRequester, Requester>()("mqdesk/mailbox/Requester") {}

const toHandler =
  <In, Out>(command: (input: In, requester: Requester) => Out) =>
  (input: In, { client }: { readonly client: Rpc.ServerClient }) =>
    command(input, Context.getUnsafe(client.annotations, ClientRequester))

export const layer = Layer.effectContext(
  Effect.gen(function* () {
    const mailboxes = yield* Mailboxes
    const registry = yield* Registry
    const handlers = Mq9.toHandlers({
      create: toHandler(mailboxes.create),
      send: toHandler(mailboxes.send),
      fetch: toHandler(mailboxes.fetch),
      ack: toHandler(mailboxes.ack),
      query: toHandler(mailboxes.query),
      delete: toHandler(mailboxes.delete),
      register: toHandler(registry.register),
      unregister: toHandler(registry.unregister),
      report: toHandler(registry.report),
      discover: toHandler(registry.discover),
    })
    // A handler's context is merged into that of each call. These need none, so calls are spared the copy.
    return yield* Effect.setContext(handlers, Context.empty())
  }),
)

const requestId = RequestId(0)

/** Runs one command on input that is already decoded. */
export const runCommand = <Name extends CommandName>(
  name: Name,
  input: Input<Name>,
  requester: Requester,
): Effect.Effect<Output<Name>, MailboxError, Rpc.Handler<Name>> =>
  Effect.flatMap(Mq9.accessHandler(name), (handler) => {
    const client = new Rpc.ServerClient(0).annotate(ClientRequester, requester)
    const options = { client, requestId, remoteParentSpan: undefined, headers: Headers.empty }
    // TypeScript can't work out a handler's result type while the name is generic.
    return handler(input, options) as Effect.Effect<Output<Name>, MailboxError>
  })
