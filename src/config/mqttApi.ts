import * as Field from "../schema/Field.ts"
import { Secret, section } from "./section.ts"

export const MqttApiSettings = section({
  url: Field.optional(Secret, "An outside broker's EMQX-style management API."),
})
