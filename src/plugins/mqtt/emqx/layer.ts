import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import { Settings } from "../../../toolkit/core.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { RestApi } from "../../../toolkit/rest/RestApi.ts"
import { toolName } from "../../../toolkit/rest/toolName.ts"
import { bindingsOf } from "./bindings.ts"
import { discover } from "./discover.ts"
import { makeClient } from "./makeClient.ts"
import { mqttApiSettings } from "./settings.ts"

const retryInterval = "2 seconds"

/** Serves a broker's management API as tools: before the service is ready if it answers, or else once it does. */
export const layer = Layer.effectDiscard(
  Effect.gen(function* () {
    const { limits } = yield* Settings
    const settings = yield* mqttApiSettings.read
    if (settings.url === undefined) return
    const restApi = yield* RestApi
    const client = yield* makeClient(settings.url, settings)

    const serve = Effect.flatMap(discover(client), (operations) => {
      const ownTools = new Set(restApi.routes().map(toolName))
      const bindings = bindingsOf(operations, client, limits.result_bytes)
      return restApi.serveTools(bindings.filter(({ operation }) => !ownTools.has(toolName(operation))))
    })

    const serveLater = serve.pipe(
      Effect.retry(Schedule.spaced(retryInterval)),
      Effect.delay(retryInterval),
      Effect.andThen(Effect.logInfo(`${client.url} now answers, and its management tools are listed`)),
    )

    yield* Effect.catchTag(serve, "ToolError", ({ message, suggestions = [] }) =>
      Effect.andThen(
        Effect.logWarning(
          [`No management tools until ${client.url} answers: ${message}.`, ...suggestions].join(" "),
        ),
        Jobs.start("discover the MQTT management API", serveLater),
      ),
    )
  }),
)
