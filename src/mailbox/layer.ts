import * as Layer from "effect/Layer"
import { Catalog } from "../catalog/Catalog.ts"
import * as Toolset from "../catalog/Toolset.ts"
import { Actors } from "./Actors.ts"
import { Mailboxes, sweeper } from "./Mailboxes.ts"
import { mailboxTools } from "./tools.ts"

const toolset = Toolset.make({
  name: "mailbox",
  description: "Durable mailboxes and a registry, through which agents find and message each other.",
  tools: mailboxTools,
})

/** Serves the `mailbox` toolset on whichever MailStore is provided. */
export const layer = Layer.merge(Catalog.add(toolset), sweeper).pipe(
  Layer.provideMerge(Mailboxes.layer),
  Layer.provideMerge(Actors.layer),
)
