import type { BucketSchemas } from "../../../toolkit/Plugin.ts"
import { StoredBan } from "./Bans.ts"
import { RetainedMessage } from "./Retained.ts"
import { RuleList } from "./Rules.ts"
import { User } from "./Users.ts"

export const buckets: BucketSchemas = {
  mqtt_bans: StoredBan,
  mqtt_retained: RetainedMessage,
  mqtt_client_rules: RuleList,
  mqtt_user_rules: RuleList,
  mqtt_common_rules: RuleList,
  mqtt_users: User,
}
