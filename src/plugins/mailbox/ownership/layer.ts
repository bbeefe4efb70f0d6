import * as Layer from "effect/Layer"
import { AgentNames } from "./AgentNames.ts"
import { Claims } from "./Claims.ts"
import { Owners } from "./Owners.ts"

/** All that decides who owns what. */
export const ownership = AgentNames.layer.pipe(
  Layer.provideMerge(Owners.layer),
  Layer.provideMerge(Claims.layer),
)
