import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { ToolError } from "../toolkit/ToolError.ts"
import * as Field from "../lib/schema/Field.ts"
import { AuditRecord, AuditStore } from "../store/AuditStore.ts"
import { Paged, pageQuery } from "../toolkit/rest/pages.ts"
import * as Route from "../toolkit/rest/Route.ts"

const Outcome = Schema.Literals(["success", "failure"])

const Row = Schema.Struct({
  created_at: Schema.String,
  from: AuditRecord.fields.from,
  source: Schema.String,
  source_ip: Schema.NullOr(Schema.String),
  operation_id: Schema.String,
  operation_type: AuditRecord.fields.access,
  operation_result: Outcome,
  result_code: Schema.String,
  duration_ms: Schema.Int,
})

const toRow = (record: AuditRecord): typeof Row.Type => ({
  created_at: new Date(record.time).toISOString(),
  from: record.from,
  source: record.key,
  source_ip: record.address,
  operation_id: record.operation,
  operation_type: record.access,
  operation_result: record.result === "ok" ? "success" : "failure",
  result_code: record.result,
  duration_ms: record.durationMs,
})

export const auditRoute = Route.make({
  method: "GET",
  path: "/audit",
  scope: "manage",
  toolset: { name: "audit", description: "The audit log", core: false },
  description: "Read mqdesk's audit log, the last stored first.",
  query: {
    ...pageQuery,
    from: Field.optional(Row.fields.from, "The interface."),
    source: Field.optional(Schema.String, "A key's name."),
    source_ip: Field.optional(Schema.String, "A client's address."),
    operation_id: Field.optional(Schema.String, "A tool's name."),
    operation_type: Field.optional(Row.fields.operation_type, "write keeps the writes that ran."),
    operation_result: Field.optional(Outcome, "The outcome."),
  },
  success: Paged(Row),
  handler: ({ query: { page, limit, ...filters } }) =>
    AuditStore.use((store) =>
      store.newestFirst.pipe(
        Stream.flatMap((group) => Stream.fromIterable(group.toReversed().map(toRow))),
        Stream.filter((row) =>
          Object.entries(filters).every(([field, value]) => row[field as keyof typeof filters] === value),
        ),
        Stream.drop((page - 1) * limit),
        Stream.take(limit + 1),
        Stream.runCollect,
        Effect.mapBoth({
          onSuccess: (rows) => ({
            data: rows.slice(0, limit),
            meta: { page, limit, hasnext: rows.length > limit },
          }),
          onFailure: (error) =>
            new ToolError({
              code: "backend_error",
              message: `the audit log can't be read: ${error.message}`,
            }),
        }),
      ),
    ),
})
