// The SQL of persistent sessions. A message is stored once, however many queues hold it.
import type { DatabaseSync, SQLInputValue } from "node:sqlite"
import type { QoS } from "../../MqttBroker.ts"

/** What a session's last connection said of itself. */
export interface Visit {
  readonly username: string | undefined
  readonly address: string
  readonly port: number
  readonly keepalive: number
  readonly version: number
  readonly connectedAt: number
}

interface SessionRow extends Omit<Visit, "username"> {
  readonly id: number
  readonly clientId: string
  readonly owner: string
  readonly username: string | null
  readonly leftAt: number | null
}

export interface QueueRow {
  readonly seq: number
  readonly qos: QoS
  /** 1 once the client has a QoS 2 message, and only PUBREL is owed. */
  readonly released: number
  /** 1 for a retained message that a subscription brought. */
  readonly retain: number
  readonly topic: string
  readonly payload: Uint8Array
}

export const openTables = (database: DatabaseSync) => {
  const statement = <Row = never>(sql: string) => {
    const prepared = database.prepare(sql)
    return (...values: Array<SQLInputValue>) => prepared.all(...values) as Array<Row>
  }
  type Removed = { readonly message: number; readonly bytes: number }
  return {
    sessions: statement<SessionRow>(
      `SELECT id, client_id AS clientId, owner, username, address, port, keepalive, version,
         connected_at AS connectedAt, left_at AS leftAt FROM mqtt_sessions`,
    ),
    putSession: statement("INSERT OR REPLACE INTO mqtt_sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"),
    markLeft: statement("UPDATE mqtt_sessions SET left_at = ? WHERE id = ?"),
    markAllLeft: statement("UPDATE mqtt_sessions SET left_at = ? WHERE left_at IS NULL"),
    deleteSession: statement("DELETE FROM mqtt_sessions WHERE id = ?"),
    lastIds: statement<{ session: number; message: number }>(
      `SELECT coalesce((SELECT max(id) FROM mqtt_messages), 0) AS message,
         max(coalesce((SELECT max(id) FROM mqtt_sessions), 0),
             coalesce((SELECT max(session) FROM mqtt_queues), 0)) AS session`,
    ),

    subscriptions: statement<{ filter: string; qos: QoS }>(
      "SELECT filter, qos FROM mqtt_subscriptions WHERE session = ?",
    ),
    putSubscription: statement("INSERT OR REPLACE INTO mqtt_subscriptions VALUES (?, ?, ?)"),
    deleteSubscription: statement("DELETE FROM mqtt_subscriptions WHERE session = ? AND filter = ?"),
    deleteSubscriptions: statement("DELETE FROM mqtt_subscriptions WHERE session = ?"),

    receipts: statement<{ packetId: number }>(
      "SELECT packet_id AS packetId FROM mqtt_receipts WHERE session = ?",
    ),
    putReceipt: statement("INSERT OR IGNORE INTO mqtt_receipts VALUES (?, ?)"),
    deleteReceipt: statement("DELETE FROM mqtt_receipts WHERE session = ? AND packet_id = ?"),
    deleteReceipts: statement("DELETE FROM mqtt_receipts WHERE session = ?"),

    messageBytes: statement<{ bytes: number }>("SELECT total(bytes) AS bytes FROM mqtt_messages"),
    putMessage: statement("INSERT INTO mqtt_messages VALUES (?, ?, ?, coalesce(?, x''), ?)"),
    deleteUnheldMessage: statement(
      `DELETE FROM mqtt_messages WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM mqtt_queues WHERE message = ?1)
       RETURNING id`,
    ),

    queues: statement<{ session: number; length: number; bytes: number; lastSeq: number }>(
      `SELECT session, count(*) AS length, sum(bytes) AS bytes, max(seq) AS lastSeq
       FROM mqtt_queues GROUP BY session`,
    ),
    push: statement("INSERT INTO mqtt_queues (session, seq, message, qos, bytes) VALUES (?, ?, ?, ?, ?)"),
    next: statement<QueueRow>(
      `SELECT seq, qos, released, retain, topic, payload FROM mqtt_queues JOIN mqtt_messages ON id = message
       WHERE session = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT 1`,
    ),
    markReleased: statement("UPDATE mqtt_queues SET released = 1 WHERE session = ? AND seq = ?"),
    remove: statement<Removed>(
      "DELETE FROM mqtt_queues WHERE session = ? AND seq = ? RETURNING message, bytes",
    ),
    oldest: statement<{ seq: number }>("SELECT seq FROM mqtt_queues WHERE session = ? ORDER BY seq LIMIT ?"),
  }
}

export type Tables = ReturnType<typeof openTables>
