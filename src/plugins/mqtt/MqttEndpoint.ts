import * as Context from "effect/Context"

/** Where the MQTT broker is. */
export class MqttEndpoint extends Context.Service<
  MqttEndpoint,
  {
    /** Holds no credentials, so it may be logged and shown. */
    readonly url: string | undefined
    readonly embedded: boolean
  }
>()("mqdesk/mqtt/MqttEndpoint") {}
