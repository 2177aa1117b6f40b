import { isUtf8 } from 'node:buffer'
import type { Header, RawRecord, Stream } from '../source/source.ts'
import type { BytesBuffer, ColumnBuffer, IntegerBuffer, Value } from '../table/buffers.ts'
import { Feed, type FeedColumn, type Spares } from '../table/feed.ts'
import { identifier, literal } from '../table/sql.ts'
import { BRONZE_COLUMNS } from './columns.ts'
import { SchemaCutter } from './schema-cutter.ts'

const ROLES = ['key', 'value'] as const
const AS_FED = ['partition', 'offset', 'sequence', 'record_time', 'headers']

/** The rows as DuckDB is given them. `PendingFile.select` turns them into Bronze's columns. */
const FEED_COLUMNS: FeedColumn[] = [
  ...AS_FED.map((name) => BRONZE_COLUMNS.find((column) => column.name === name)!),
  ...ROLES.flatMap((role) => [
    { name: role, type: 'string' },
    { name: `${role}_bytes`, type: 'binary' },
    { name: `${role}_schema`, type: 'int' },
  ]),
]
const MAX_CHUNK_BYTES = 2 << 20
/** What a record costs in memory besides its key and value. */
const ROW_BYTES = 80
/** A timestamp holds no more; a producer can claim anything. */
const MAX_TIME_MS = 9e15

/** The keys or the values of one file, in three columns from `first` on. */
class Parts {
  readonly #role: string
  readonly #first: number
  readonly #cutter = new SchemaCutter()
  #hasBinary = false

  constructor(role: string) {
    this.#role = role
    this.#first = FEED_COLUMNS.findIndex(({ name }) => name === role)
  }

  /** Returns how many bytes it kept. */
  put(columns: readonly ColumnBuffer[], row: number, bytes: Buffer, start: number, length: number): number {
    const text = columns[this.#first] as BytesBuffer
    const schema = this.#cutter.find(bytes, start, start + length)
    ;(columns[this.#first + 2] as IntegerBuffer).put(row, schema < 0 ? null : schema)
    if (length < 0) return (text.put(row, null), 0)
    const from = schema < 0 ? start : start + this.#cutter.prefixLength(schema)
    const to = schema < 0 ? start + length : start + length - 1
    text.putRange(row, bytes, from, to)
    return to - from
  }

  /** Moves what is not UTF-8 to the binary column. If a block is, and no value starts inside a character, all are. */
  seal(columns: readonly ColumnBuffer[], count: number): void {
    const [text, binary] = columns.slice(this.#first) as [BytesBuffer, BytesBuffer]
    let isAllText = isUtf8(text.block)
    for (let row = 0; isAllText && row < count; row++) isAllText = ((text.firstByte(row) ?? 0) & 0xc0) !== 0x80
    if (isAllText) return binary.putNulls(count)
    this.#hasBinary = true
    for (const [row, bytes] of text.takeAll(count).entries()) {
      const isText = bytes === null || isUtf8(bytes)
      text.put(row, isText ? bytes : null)
      binary.put(row, isText ? null : bytes)
    }
  }

  /** Columns that hold only nulls are left out of the file, which is the same to Iceberg and costs nothing. */
  columns(): Record<string, string> {
    const role = this.#role
    const { schemas } = this.#cutter
    return {
      [role]: role,
      ...(this.#hasBinary && { [`${role}_bytes`]: `${role}_bytes` }),
      ...(schemas.length > 0 && { [`${role}_schema`]: dictionary(schemas, `${role}_schema`) }),
    }
  }
}

/** Records of one stream, held in memory until they are written as one file. */
export class PendingFile extends Feed {
  readonly stream: Stream
  sizeBytes = 0
  readonly #keys = new Parts('key')
  readonly #values = new Parts('value')
  #chunkStartBytes = 0
  #headers: readonly Header[] | undefined
  #headerPairs: Value = []

  constructor(stream: Stream, spares: Spares) {
    super(FEED_COLUMNS, spares)
    this.stream = stream
  }

  addRecord(record: RawRecord, partition: number, sequence: number): void {
    const { chunk } = this
    const { columns, count } = chunk
    if (record.headers !== this.#headers) {
      this.#headers = record.headers
      this.#headerPairs = record.headers.map(({ name, value }) => [name, value])
      for (const { name, value } of record.headers) this.sizeBytes += name.length + (value?.length ?? 0)
    }
    ;(columns[0] as IntegerBuffer).putNumber(count, partition)
    ;(columns[1] as IntegerBuffer).putNumber(count, record.offset)
    ;(columns[2] as IntegerBuffer).putNumber(count, sequence)
    putTime(columns[3] as IntegerBuffer, count, record.timeMs)
    columns[4]!.put(count, this.#headerPairs)
    this.sizeBytes +=
      this.#keys.put(columns, count, record.bytes, record.keyStart, record.keyLength) +
      this.#values.put(columns, count, record.bytes, record.valueStart, record.valueLength) +
      ROW_BYTES
    chunk.count++
    if (chunk.room === 0 || this.sizeBytes - this.#chunkStartBytes > MAX_CHUNK_BYTES) this.seal()
  }

  /** Ends the current chunk. */
  seal(): void {
    for (const parts of [this.#keys, this.#values]) parts.seal(this.chunk.columns, this.chunk.count)
    this.nextChunk()
    this.#chunkStartBytes = this.sizeBytes
  }

  select(loadTimeMs: number, batchId: number): { sql: string; columns: string[] } {
    const values = {
      topic: dictionary([this.stream.topic], '0'),
      stream_id: dictionary([this.stream.id], '0'),
      ...Object.fromEntries(AS_FED.map((name) => [name, identifier(name)])),
      ...this.#keys.columns(),
      ...this.#values.columns(),
      load_time: `make_timestamptz(${loadTimeMs}000)`,
      batch_id: `${batchId}::BIGINT`,
    }
    const list = Object.entries(values).map(([name, value]) => `${value} AS ${identifier(name)}`)
    return { sql: `SELECT ${list.join(', ')} FROM ${this.relation}`, columns: Object.keys(values) }
  }
}

function putTime(column: IntegerBuffer, row: number, timeMs: number | null): void {
  if (timeMs !== null && Math.abs(timeMs) < 9e12) column.putNumber(row, timeMs * 1000)
  else column.put(row, timeMs === null || Math.abs(timeMs) > MAX_TIME_MS ? null : BigInt(timeMs) * 1000n)
}

/** `values[index]` as an ENUM, which Parquet stores as a dictionary without hashing a single string. */
function dictionary(values: string[], index: string): string {
  const literals = values.map(literal).join(', ')
  return `([${literals}]::ENUM(${literals})[])[${index} + 1]`
}
