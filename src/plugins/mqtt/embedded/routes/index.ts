import { clientRoutes } from "./clients.ts"
import { metricRoutes } from "./metrics.ts"
import { nodeRoutes } from "./node.ts"
import { subscriptionRoutes } from "./subscriptions.ts"

/** The routes that watch and control connections. Importing them starts no broker. */
export const embeddedRoutes = [...nodeRoutes, ...clientRoutes, ...subscriptionRoutes, ...metricRoutes]
