import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../../config/Settings.ts"
import { Capacity, makeCapacity } from "../Capacity.ts"
import { measureFolder } from "./space.ts"
import { Sqlite } from "./Sqlite.ts"

export const layer = Layer.effect(
  Capacity,
  Effect.gen(function* () {
    const { data_dir } = yield* Settings
    const { database, read } = yield* Sqlite
    return yield* makeCapacity(read(() => measureFolder(data_dir, database)))
  }),
)
