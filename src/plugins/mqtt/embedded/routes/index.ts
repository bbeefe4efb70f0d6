import { banRoutes } from "./bans.ts"
import { clientRoutes } from "./clients.ts"
import { metricRoutes } from "./metrics.ts"
import { nodeRoutes } from "./node.ts"
import { retainedRoutes } from "./retained.ts"
import { ruleRoutes } from "./rules.ts"
import { subscriptionRoutes } from "./subscriptions.ts"
import { userRoutes } from "./users.ts"

/**
 * Every management route of the embedded broker. An outside API with no OpenAPI document is assumed to have
 * the same ones, so importing them must start no broker.
 */
export const embeddedRoutes = [
  ...banRoutes,
  ...userRoutes,
  ...ruleRoutes,
  ...retainedRoutes,
  ...nodeRoutes,
  ...clientRoutes,
  ...subscriptionRoutes,
  ...metricRoutes,
]
