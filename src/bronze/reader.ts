import type { DuckDBDataChunk } from '@duckdb/node-api'
import type { Part, WireRecord } from '../debezium/change.ts'
import { CupelError } from '../errors.ts'
import type { Table } from '../iceberg/table.ts'
import { Database } from '../table/database.ts'
import type { Lake } from '../table/lake.ts'
import { BytesColumn, chunksOf, numbersOf, PairsColumn, vectorOf } from '../table/vectors.ts'
import { prunedOf, rangeOf } from './pruned.ts'

type Role = 'key' | 'value'

const ROLES = ['key', 'value'] as const
/** How many records are sorted at a time, in files that another engine has rewritten out of order. */
const SORTED_WINDOW = 100_000

const NO_SCHEMA = 1

/** A schema crosses into JavaScript as its hash, since its text would be most of the bytes. It is negated for binary. */
const partColumns = (role: Role): string => `coalesce(encode(${role}), ${role}_bytes),
  if(${role}_bytes IS NULL, 1, -1) * (${NO_SCHEMA} + if(${role}_schema IS NULL, 0, (hash(${role}_schema) >> 12) + 1)::DOUBLE)`

const COLUMNS = `sequence::DOUBLE, "partition"::DOUBLE, "offset"::DOUBLE, coalesce(epoch_us(record_time), 0)::DOUBLE,
  headers, ${ROLES.map(partColumns).join(', ')}`

class PartColumns {
  readonly schemaHashes: Float64Array
  readonly content: BytesColumn
  readonly #schemas: Map<number, string>
  readonly #part: Part = { bytes: Buffer.alloc(0), start: 0, end: 0, schema: null, isText: true }
  #hash = NO_SCHEMA

  constructor(chunk: DuckDBDataChunk, first: number, schemas: Map<number, string>) {
    const count = chunk.rowCount
    this.content = new BytesColumn(vectorOf(chunk, first), count)
    this.schemaHashes = numbersOf(vectorOf(chunk, first + 1), count)
    this.#schemas = schemas
  }

  /** The first row from this one on whose schema has not been loaded, or the number of rows. */
  nextUnknownSchema(row: number): number {
    const hashes = this.schemaHashes
    for (let known = NO_SCHEMA; row < hashes.length; row++) {
      const hash = Math.abs(hashes[row]!)
      if (hash !== known && hash !== NO_SCHEMA && !this.#schemas.has((known = hash))) break
    }
    return row
  }

  at(row: number): Part | null {
    const part = this.#part
    if (!this.content.read(row, part)) return null
    if (this.schemaHashes[row] === this.#hash) return part
    this.#hash = this.schemaHashes[row]!
    part.schema = this.#schemas.get(Math.abs(this.#hash)) ?? null
    part.isText = this.#hash > 0
    return part
  }
}

/** A cursor over a few thousand stored records. Their bytes are freed when the next ones are read, so copy what you keep. */
export class StoredRecords implements WireRecord, Disposable {
  sequence = 0
  partition = 0
  offset = 0
  timeUs = 0
  key: Part | null = null
  value: Part | null = null
  readonly count: number
  readonly sequences: Float64Array
  readonly parts: Record<Role, PartColumns>
  readonly #partitions: Float64Array
  readonly #offsets: Float64Array
  readonly #timesUs: Float64Array
  readonly #headers: PairsColumn
  #row = 0

  constructor(chunk: DuckDBDataChunk, schemas: Map<number, string>) {
    const numbers = (column: number): Float64Array => numbersOf(vectorOf(chunk, column), chunk.rowCount)
    this.count = chunk.rowCount
    this.sequences = numbers(0)
    this.#partitions = numbers(1)
    this.#offsets = numbers(2)
    this.#timesUs = numbers(3)
    this.#headers = new PairsColumn(vectorOf(chunk, 4), this.count)
    this.parts = { key: new PartColumns(chunk, 5, schemas), value: new PartColumns(chunk, 7, schemas) }
  }

  moveTo(row: number): void {
    this.#row = row
    this.sequence = this.sequences[row]!
    this.partition = this.#partitions[row]!
    this.offset = this.#offsets[row]!
    this.timeUs = this.#timesUs[row]!
    this.key = this.parts.key.at(row)
    this.value = this.parts.value.at(row)
  }

  /** Whether the sequences rise by one from `first`. */
  countsFrom(first: number): boolean {
    for (let row = 0; row < this.count; row++) if (this.sequences[row] !== first + row) return false
    return true
  }

  header(name: string): Buffer | null {
    return this.#headers.find(this.#row, name)
  }

  [Symbol.dispose](): void {
    for (const role of ROLES) this.parts[role].content[Symbol.dispose]()
  }
}

/** Reads Bronze tables back in stored order. */
export class BronzeReader {
  readonly #lake: Lake
  readonly #database: Database
  readonly #schemas = new Map<number, string>()

  static async open(lake: Lake): Promise<BronzeReader> {
    const settings = { preserve_insertion_order: 'true' }
    return new BronzeReader(lake, await Database.open({ threads: 1, memoryLimitMb: 1024, settings }))
  }

  private constructor(lake: Lake, database: Database) {
    this.#lake = lake
    this.#database = database
  }

  /** Every record from sequence `from` up to `to`, with none missing but those that retention has removed. */
  async *read(table: Table, from: number, to: number): AsyncGenerator<StoredRecords> {
    const { before } = prunedOf(table)
    if (from === 0 && before > 0) await this.#checkKept(table)
    for (const end = Math.min(to, before); from < end; from = Math.min(end, from + SORTED_WINDOW)) {
      using hold = new DisposableStack()
      yield* this.#sorted(table, await this.scan(table, from, Math.min(end, from + SORTED_WINDOW), hold))
    }
    let isSorted = false
    while (from < to) {
      const start = from
      const end = isSorted ? Math.min(to, from + SORTED_WINDOW) : to
      using hold = new DisposableStack()
      const records = await this.scan(table, from, end, hold)
      const sql = `SELECT ${COLUMNS} FROM ${records} ${isSorted ? 'ORDER BY sequence' : ''}`
      for await (const chunk of chunksOf(this.#database, sql)) {
        using stored = new StoredRecords(chunk, this.#schemas)
        if (!stored.countsFrom(from)) break
        await this.#loadSchemas(table, stored)
        yield stored
        from += stored.count
      }
      if (isSorted && from === start) throw tampered(table, `soon after sequence ${from}`)
      isSorted = true
    }
  }

  /** The earlier records that have the same key, byte for byte, as any of these. It scans all keys. */
  async *readKeysOf(table: Table, sequences: number[]): AsyncGenerator<StoredRecords> {
    using hold = new DisposableStack()
    const records = await this.scan(table, 0, sequences.reduce((a, b) => Math.max(a, b)) + 1, hold)
    const key = 'coalesce(encode(key), key_bytes)'
    const found = await this.#database.all<{ sequence: bigint }>(`SELECT sequence FROM ${records}
      WHERE ${key} IN (SELECT ${key} FROM ${records} WHERE sequence IN (${sequences.join()}))`)
    yield* this.#sorted(table, `${records} WHERE sequence IN (${found.map(({ sequence }) => sequence).join() || -1})`)
  }

  /** A parenthesised SELECT of the records in that range. */
  async scan(table: Table, from: number, to: number, hold?: DisposableStack): Promise<string> {
    const { data, deletes } = await table.files(table.snapshot())
    const inRange = data
      .map((file) => ({ file, bounds: rangeOf(table, file, 'sequence') }))
      .filter(({ bounds }) => bounds[0] < to && bounds[1] >= from)
      .toSorted((a, b) => a.bounds[0] - b.bounds[0])
    const rows = await this.#lake.scan(table, { files: { data: inRange.map(({ file }) => file), deletes }, hold })
    return `(FROM ${rows} WHERE sequence >= ${from} AND sequence < ${to})`
  }

  close(): void {
    this.#database.close()
  }

  async *#sorted(table: Table, records: string): AsyncGenerator<StoredRecords> {
    for await (const chunk of chunksOf(this.#database, `SELECT ${COLUMNS} FROM ${records} ORDER BY sequence`)) {
      using stored = new StoredRecords(chunk, this.#schemas)
      await this.#loadSchemas(table, stored)
      yield stored
    }
  }

  /** Where sequences have gaps, only a count shows that more is missing. A rollback may have brought records back. */
  async #checkKept(table: Table): Promise<void> {
    const { before, kept } = prunedOf(table)
    using hold = new DisposableStack()
    const sql = `SELECT count(DISTINCT sequence) = count(*) AND count(*) >= ${kept} AND max(sequence) = ${before - 1} AS is_whole
      FROM ${await this.scan(table, 0, before, hold)}`
    const [found] = await this.#database.all<{ is_whole: boolean }>(sql)
    if (!found!.is_whole) throw tampered(table, `before sequence ${before}`)
  }

  async #loadSchemas(table: Table, stored: StoredRecords): Promise<void> {
    for (const role of ROLES) {
      const part = stored.parts[role]
      for (let row = 0; (row = part.nextUnknownSchema(row)) < stored.count; row++) {
        const sequence = stored.sequences[row]!
        using hold = new DisposableStack()
        const record = await this.scan(table, sequence, sequence + 1, hold)
        const [found] = await this.#database.all<{ text: string }>(`SELECT ${role}_schema AS text FROM ${record}`)
        this.#schemas.set(Math.abs(part.schemaHashes[row]!), found!.text)
      }
    }
  }
}

function tampered(table: Table, where: string): CupelError {
  return new CupelError('table-stopped', `${table} has lost or repeated records ${where}`, {
    hint: 'Another engine has changed its rows. Roll it back to the snapshot before that change.',
  })
}
