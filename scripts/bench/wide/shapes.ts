// The catch-up workload's history of orders, in other shapes.
import { hash as digest } from 'node:crypto'
import type { ConfigInput } from '../../../src/config/options.ts'
import { hash, OPENING_DAY_MS, type Order } from '../orders.ts'
import type { Change, Mix } from '../workload.ts'

type Envelope = Record<string, unknown> & { source: object }

export interface Shape {
  /** Its number of events, as a share of the others'. */
  share?: number
  mix?: Mix
  key?(id: number): object
  /** Besides the key's columns. */
  row?(order: Order, op: Change['op']): object
  /** `step` counts the records. */
  value?(envelope: Envelope, step: number): object
  codec?: string
  options?: NonNullable<ConfigInput['tables']>[string]
}

const uuid = (id: number): string => digest('md5', String(id)).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
const MORE_COLUMNS = Array.from({ length: 189 }, (_, index) => `attribute_${index}`)
const LARGE_TEXT = Array.from({ length: 4000 }, (_, index) => hash(index).toString(36)).join(' ')

function withMoreColumns(order: Order): object {
  const valueAt = (index: number): unknown => [hash(order.order_id + index) % 1000, order.city, null][index % 3]
  return { ...order, ...Object.fromEntries(MORE_COLUMNS.map((name, index) => [name, valueAt(index)])) }
}

function asDocument({ after, op }: Envelope, step: number): object {
  const document = after && { _id: (after as Order).order_id, ...after }
  const source = { connector: 'mongodb', ts_ms: OPENING_DAY_MS + step, ord: 1 }
  return { before: null, after: document && JSON.stringify(document), source, op }
}

export const SHAPES: Record<string, Shape> = {
  'as in `plain`': {},
  'UUID keys': { key: (id) => ({ reference: uuid(id) }) },
  'keys of two texts': { key: (id) => ({ shop: `shop-${hash(id) % 50}`, reference: hash(id).toString(36) }) },
  '200 columns': { share: 0.05, row: withMoreColumns },
  'TOAST values of 28 KB': {
    share: 0.02,
    row: (order, op) => ({
      ...order,
      terms: op === 'r' || op === 'c' ? order.order_id + LARGE_TEXT : '__debezium_unavailable_value',
    }),
  },
  'one hot key': { mix: { deletes: 0, among: 1 } },
  '40 % deletes': { mix: { deletes: 0.4 } },
  'zstd topic': { codec: 'zstd' },
  'snappy topic': { codec: 'snappy' },
  'lz4 topic': { codec: 'lz4' },
  'gzip topic': { codec: 'gzip' },
  MySQL: {
    value: (envelope, step) => ({
      ...envelope,
      source: { connector: 'mysql', ts_ms: OPENING_DAY_MS + step, file: 'binlog.000003', pos: 4 + step, row: 0 },
    }),
  },
  MongoDB: { key: (id) => ({ id: String(id) }), value: asDocument },
  flattened: {
    value: ({ before, after, op }, step) => ({
      ...((after ?? before) as object),
      __deleted: String(op === 'd'),
      __op: op,
      __lsn: step + 1,
      __source_ts_ms: OPENING_DAY_MS + step,
    }),
  },
  history: { options: { history: true } },
  'copy-on-write': { options: { write: 'copy-on-write' } },
}
