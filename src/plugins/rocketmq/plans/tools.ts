import { updateBrokerConfig } from "./brokerPlan.ts"
import { resetConsumerOffset } from "./resetPlan.ts"
import { createTopic, updateTopicConfig, updateTopicPermissions } from "./topicPlans.ts"

export const planTools = (enabled: boolean) =>
  [createTopic, updateTopicConfig, updateTopicPermissions, updateBrokerConfig, resetConsumerOffset].map(
    (make) => make(enabled),
  )
