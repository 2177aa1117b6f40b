// What Debezium sends for a PostgreSQL table with REPLICA IDENTITY FULL and decimals as strings: a snapshot, then changes.
import { avroKey, avroValue } from './avro.ts'
import { formatCents, hash, OPENING_DAY_MS, order, type Order, totalCents } from './orders.ts'
import { KEY_SCHEMA, VALUE_SCHEMA } from './schemas.ts'

/** Bare JSON payloads; Debezium's default, in which every key and value carries its schema; or Avro. */
export type Form = 'plain' | 'schema' | 'avro'

/** How records are written for kcat, with a mark after each key and each value that occurs in neither. */
interface Spelling {
  key(payload: object): string
  value(payload: object): string
  marks: [afterKey: string, afterValue: string]
  encoding: BufferEncoding
}

const withSchema = (schema: string) => (payload: object) => `{"schema":${schema},"payload":${JSON.stringify(payload)}}`

export const SPELLINGS: Record<Form, Spelling> = {
  plain: { key: JSON.stringify, value: JSON.stringify, marks: ['\t', '\n'], encoding: 'utf8' },
  schema: { key: withSchema(KEY_SCHEMA), value: withSchema(VALUE_SCHEMA), marks: ['\t', '\n'], encoding: 'utf8' },
  avro: { key: avroKey, value: avroValue, marks: ['<key-end>', '<value-end>'], encoding: 'latin1' },
}

export interface Workload {
  form: Form
  snapshotRows: number
  changes: number
  seed: number
  mix?: Mix | undefined
}

export interface Mix {
  /** The share of the changes. */
  deletes: number
  /** Changes pick among the first so many orders. By default among all. */
  among?: number
}

/** What the tables hold at the end. */
export interface Totals {
  /** The events, and a tombstone after each delete. */
  records: number
  rows: number
  total: string
}

export interface Change {
  op: 'r' | 'c' | 'u' | 'd'
  id: number
  before: Order | null
  after: Order | null
}

const CHUNK_CHARS = 1 << 20
const FIRST_EVENT_MS = OPENING_DAY_MS + 40_000_000_000

/** The records in their form's spelling, many to a chunk. `totals` is filled in when the last has been taken. */
export function generate(workload: Workload): { chunks: Iterable<string>; totals: Totals } {
  const totals = { records: 0, rows: 0, total: '' }
  return { chunks: chunked(lines(workload, totals)), totals }
}

function* lines(workload: Workload, totals: Totals): Generator<string> {
  const spelling = SPELLINGS[workload.form]
  const [afterKey, afterValue] = spelling.marks
  const envelope = envelopes(workload.snapshotRows)

  for (const change of history(workload, totals)) {
    const key = spelling.key({ order_id: change.id })
    const value = spelling.value(envelope(change))
    for (const sent of change.op === 'd' ? [value, ''] : [value]) {
      totals.records++
      yield key + afterKey + sent + afterValue
    }
  }
}

/** Each change picks any order so far: 72 % update it and 8 % delete it. The rest, and picks of a deleted one, insert. */
export function* history(workload: Omit<Workload, 'form'>, totals: Totals): Generator<Change> {
  const { snapshotRows, changes, seed, mix: { deletes, among } = { deletes: 0.08 } } = workload
  const random = seededRandom(seed)
  // By id. Version 0 is a deleted order.
  const versions = [0]
  for (let step = 0; step < snapshotRows + changes; step++) {
    const dice = random()
    const id = 1 + Math.floor(random() * (among ?? versions.length - 1))
    const version = versions[id]
    if (step < snapshotRows || dice < 0.2 || !version) {
      const newId = versions.push(1) - 1
      yield { op: step < snapshotRows ? 'r' : 'c', id: newId, before: null, after: order(newId, 1) }
    } else if (dice < 1 - deletes) {
      versions[id] = version + 1
      yield { op: 'u', id, before: order(id, version), after: order(id, version + 1) }
    } else {
      versions[id] = 0
      yield { op: 'd', id, before: order(id, version), after: null }
    }
  }
  totals.rows = versions.filter((version) => version > 0).length
  totals.total = formatCents(versions.reduce((sum, version, id) => sum + (version && totalCents(id, version)), 0))
}

/** Wraps one change after another, with a clock and a log position that move on. */
export function envelopes(snapshotRows: number): (change: Change) => { source: object } {
  let count = 0
  let lsn = 24_000_000
  function times(ms: number): object {
    const us = ms * 1000 + 100 + (count % 900)
    // The nanoseconds pass 2^53 but print exactly, having only 16 significant digits.
    return { ts_ms: ms, ts_us: us, ts_ns: us * 1000 }
  }

  return ({ op, id, before, after }) => {
    const ms = FIRST_EVENT_MS + Math.floor(count++ / 8)
    const streamed = op !== 'r'
    const lastCommit = streamed ? String(lsn) : null
    if (streamed) lsn += 160 + (count % 13) * 8
    const source = {
      version: '3.7.1.Final',
      connector: 'postgresql',
      name: 'shop',
      snapshot: streamed ? 'false' : id === snapshotRows ? 'last' : id === 1 ? 'first' : 'true',
      db: 'shop',
      sequence: JSON.stringify([lastCommit, String(lsn)]),
      ...times(ms),
      schema: 'public',
      table: 'orders',
      txId: streamed ? 700 + count : 700,
      lsn,
      xmin: null,
    }
    return { before, after, source, transaction: null, op, ...times(ms + 41) }
  }
}

function seededRandom(seed: number): () => number {
  let state = seed
  return () => {
    state = (state + 0x9e3779b9) | 0
    return hash(state) / 2 ** 32
  }
}

export function* chunked(texts: Iterable<string>): Generator<string> {
  let chunk = ''
  for (const text of texts) {
    chunk += text
    if (chunk.length < CHUNK_CHARS) continue
    yield chunk
    chunk = ''
  }
  yield chunk
}
