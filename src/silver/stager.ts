import { setImmediate } from 'node:timers/promises'
import { crc32 } from 'node:zlib'
import { ERASED_HEADER } from '../bronze/erased.ts'
import type { StoredRecords } from '../bronze/reader.ts'
import type { Change } from '../debezium/change.ts'
import { Decoder } from '../debezium/decoder.ts'
import { DOCUMENT_COLUMN } from '../debezium/documents.ts'
import { CupelError, hasCode } from '../errors.ts'
import { Batch } from './batch.ts'
import { yamlName } from './contract.ts'
import { Entries, type Entry } from './entries.ts'
import type { Rules } from './evolution.ts'
import { floorAt, rises } from './floor.ts'
import { isInOrder } from './peaks.ts'
import { Protector } from './personal/protector.ts'
import type { Span } from './position.ts'
import { noteSnapshotRow } from './snapshots.ts'
import type { Progress } from './state.ts'
import type { Workshop } from './workshop.ts'

const MAX_RECORD_BYTES = 64 << 20
const MAX_REJECTS = 20_000
const RECORDS_PER_YIELD = 128

export interface Staged {
  batch: Batch
  /** Up to the batch's last record. */
  progress: Progress
  /** Why the next record cannot be applied. */
  stop?: CupelError
}

/** Decodes a table's Bronze records, in stored order, into batches. Where it cuts them makes no difference. */
export class Stager {
  /** A topic of heartbeats or transaction boundaries has no rows, and is read no further. */
  isSignalTopic = false
  /** If set, records outside it are passed over. */
  span: Span | undefined
  readonly #decoder: Decoder
  readonly #workshop: Workshop
  readonly #rules: Rules
  readonly #entries: Entries
  readonly #protector: Protector | undefined
  readonly #progress: Progress
  readonly #untilUs: number
  #isCut = false
  #missingSchema: string | undefined

  /** Changes that the source made after `until` are passed over. */
  constructor(workshop: Workshop, rules: Rules, progress: Progress, until?: Date) {
    this.#workshop = workshop
    this.#rules = rules
    this.#progress = structuredClone(progress)
    this.#untilUs = until ? until.getTime() * 1000 + 999 : Infinity
    this.#entries = new Entries(rules.table, rules.options)
    this.#decoder = new Decoder(rules.options, workshop.writerSchemas)
    this.#protector = Protector.of(rules, this.#decoder.documents)
  }

  get sequence(): number {
    return this.#progress.sequence
  }

  /** For when all records below a sequence have been staged, and retention has removed the last of them. */
  passTo(sequence: number): void {
    this.#progress.sequence = sequence
  }

  /** Stages records until they end, the batch is full, or the table must stop. */
  async stage(records: AsyncIterable<StoredRecords>, maxBytes: number): Promise<Staged> {
    const progress = this.#progress
    const batch = new Batch(progress.contract, this.#rules, this.#decoder, this.#workshop.spares)
    try {
      const stop = await this.#fill(batch, records, maxBytes)
      progress.contract = batch.contract
      progress.quarantined += batch.rejects.length
      progress.hasPlaceholders ||= batch.hasPlaceholders
      const standIns = new Map(Object.entries(progress.standIns))
      for (const [column, count] of batch.standIns) standIns.set(column, (standIns.get(column) ?? 0) + count)
      progress.standIns = Object.fromEntries(standIns)
      return { batch, progress: structuredClone(progress), stop }
    } catch (error) {
      batch[Symbol.dispose]()
      throw error
    }
  }

  async #fill(batch: Batch, chunks: AsyncIterable<StoredRecords>, maxBytes: number): Promise<CupelError | undefined> {
    for await (const records of chunks) {
      for (let row = 0; row < records.count;) {
        try {
          row = this.#applySome(batch, records, row, maxBytes)
          if (this.#isCut) return undefined
          // DuckDB's threads wait on this one for their rows.
          await (this.#missingSchema ? this.#workshop.writerSchemas.fetch(this.#missingSchema) : setImmediate())
        } catch (error) {
          if (!(error instanceof CupelError) || error.code === 'internal') throw error
          return this.#stopAt(records, error)
        }
      }
    }
    return undefined
  }

  /** Goes on from `first` until it is time to yield, the batch must be cut, or a schema is missing. Returns the next row. */
  #applySome(batch: Batch, records: StoredRecords, first: number, maxBytes: number): number {
    const progress = this.#progress
    const end = Math.min(records.count, first + RECORDS_PER_YIELD)
    this.#isCut = false
    for (let row = first; row < end; row++) {
      records.moveTo(row)
      if (this.span?.has(records) === false) {
        progress.sequence = records.sequence + 1
        continue
      }
      try {
        if ((this.#missingSchema = this.#decoder.missingSchema(records))) return row
        if ((this.#isCut = !this.#apply(batch, records))) return row
      } catch (error) {
        const isRecordsFault = hasCode(error, 'bad-input') || hasCode(error, 'limit')
        if (!isRecordsFault || this.#rules.options.on_error === 'stop') throw error
        batch.rejects.push({ sequence: records.sequence, reason: error.message })
      }
      progress.sequence = records.sequence + 1
      progress.offsets[records.partition] = records.offset + 1
      this.#isCut =
        batch.isFull(maxBytes) || batch.rejects.length >= MAX_REJECTS || batch.endsOnTruncate || this.isSignalTopic
      if (this.#isCut) return row + 1
    }
    return end
  }

  /** Returns false if the record must begin the next batch. */
  #apply(batch: Batch, record: StoredRecords): boolean {
    const { key, value } = record
    if ((value ? value.end - value.start : 0) + (key ? key.end - key.start : 0) > MAX_RECORD_BYTES) {
      throw new CupelError('limit', `it is larger than ${MAX_RECORD_BYTES >> 20} MiB`)
    }
    const { columns } = batch.contract
    const change = this.#decoder.decode(record, columns[0]?.name === '_id' && columns[1]?.name === DOCUMENT_COLUMN)
    const entries = this.#entriesOf(batch, change, record)
    if (!batch.add(entries, change, record, false)) {
      if (!batch.admit(entries)) return false
      if (!batch.add(entries, change, record, true)) throw new CupelError('internal', 'An admitted record was declined')
    }
    const { lastDeletes, peaks, snapshots } = this.#progress
    if (entries.length > 0) batch.keep(entries, isInOrder(peaks, record.partition, change))
    lastDeletes[record.partition] = change.kind === 'delete' ? this.#keyHash(record) : -1
    if (change.snapshot) noteSnapshotRow(snapshots, change, record)
    return true
  }

  #entriesOf(batch: Batch, change: Change, record: StoredRecords): Entry[] {
    const progress = this.#progress
    if (change.kind === 'tombstone' && progress.lastDeletes[record.partition] === this.#keyHash(record)) return []
    if (this.#untilUs < Infinity && (change.timeUs || record.timeUs) > this.#untilUs) {
      change.snapshot = null
      return []
    }
    switch (change.kind) {
      case 'signal':
        this.isSignalTopic = record.sequence === 0
        return []
      case 'other':
        return []
      case 'truncate': {
        const floor = floorAt(change, record.sequence)
        batch.endsOnTruncate = rises(floor, progress.floor)
        if (batch.endsOnTruncate) progress.floor = floor
        return []
      }
      default: {
        if (record.key === null && record.header(ERASED_HEADER)) return []
        const entries = this.#entries.of(change, batch.contract)
        return this.#protector?.protect(entries, change, batch.contract) ?? entries
      }
    }
  }

  /** It is stored, and a personal key could be guessed from its plain checksum. */
  #keyHash({ key }: StoredRecords): number {
    if (!key) return 0
    const bytes = key.bytes.subarray(key.start, key.end)
    return crc32(this.#protector?.hash?.(bytes) ?? bytes)
  }

  #stopAt({ partition, offset }: StoredRecords, cause: CupelError): CupelError {
    const { table, topic } = this.#rules
    const hint =
      cause.hint ?? `Set such records aside, then start again: tables: { ${yamlName(table)}: { on_error: quarantine } }`
    return new CupelError(
      'table-stopped',
      `topic ${topic}, partition ${partition}, offset ${offset} cannot be applied: ${cause.message}`,
      { hint, context: { topic, partition, offset }, retryable: cause.retryable, cause },
    )
  }
}
