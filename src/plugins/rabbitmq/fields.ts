// The arguments that several tools share.
import * as Schema from "effect/Schema"
import * as Field from "../../lib/schema/Field.ts"
import * as Clusters from "../../toolkit/Clusters.ts"

const problemWith = (name: string) => {
  if (name === "" || Buffer.byteLength(name) > 255 || !name.isWellFormed())
    return "a name has 1 to 255 bytes of UTF-8"
  // Even when they are encoded, the API takes these for steps in its path, and answers with another resource.
  if (name === "." || name === "..") return "RabbitMQ's management API can't address the names . and .."
  return undefined
}

/** Of a vhost, queue or exchange. Spaces at its ends are part of it. */
export const Name = Schema.String.check(Schema.makeFilter(problemWith))

export const isAddressable = (name: string): boolean => problemWith(name) === undefined

export const vhostInput = {
  cluster: Clusters.optionalArgument,
  vhost: Field.withDefault(Name, "/", "The virtual host."),
}

export const queueInput = { ...vhostInput, queue: Field.required(Name, "The queue's name.") }

export interface QueueAddress {
  readonly vhost: string
  readonly queue: string
}

/** The management API takes `amq.default` for the default exchange, which reaches every queue. */
export const exchangeOf = ({ exchange = "" }: { readonly exchange?: string | undefined }): string =>
  exchange === "amq.default" ? "" : exchange
