import * as Field from "../schema/Field.ts"
import { section } from "./section.ts"

export const MailboxSettings = section({
  max_messages: Field.withDefault(Field.positiveInt, 1_000_000, "The most messages in one mailbox."),
  max_bytes: Field.withDefault(Field.positiveInt, 1024 ** 3, "The most bytes of mail in one mailbox."),
  max_deliveries: Field.withDefault(
    Field.positiveInt,
    10,
    "Unacknowledged deliveries after which a group sets a message aside.",
  ),
  max_groups: Field.withDefault(Field.positiveInt, 1000, "The most groups that read one mailbox."),
})
