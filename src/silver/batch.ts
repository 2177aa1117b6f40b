import type { StoredRecords } from '../bronze/reader.ts'
import type { Change } from '../debezium/change.ts'
import type { Decoder } from '../debezium/decoder.ts'
import { storedType } from '../debezium/types/logical.ts'
import { CupelError } from '../errors.ts'
import { bufferFor, type IntegerBuffer } from '../table/buffers.ts'
import type { Chunk, Spares } from '../table/feed.ts'
import { OPS, type Op } from './columns.ts'
import type { Contract, Moment } from './contract.ts'
import type { Entry } from './entries.ts'
import { Evolution, type Notice, type Rules } from './evolution.ts'
import { floorAt, type Floor } from './floor.ts'
import { handoverLinks, takeoverLinks, type StagedMemo } from './memo.ts'
import { isDeletion } from './order.ts'
import { RowWriter } from './row-writer.ts'
import { MAX_SNAPSHOTS } from './snapshots.ts'
import { IS_DELETE, IS_IN_ORDER, ROW_STEP, Staging } from './staging.ts'

/** The rows that a run of records gives, staged for one merge. */
export class Batch implements Disposable {
  readonly rows: Staging
  readonly deletes: Staging
  readonly notices: Notice[] = []
  readonly standIns = new Map<string, number>()
  /** Whether the contract has changed for a record that had no schema. */
  hasInferred = false
  readonly rejects: { sequence: number; reason: string }[] = []
  /** The sequences of the records that the contract had to admit. */
  readonly admitted: number[] = []
  /** For a table with a history: also those that a later truncate has overtaken. */
  readonly truncates: Floor[] = []
  count = 0
  sizeBytes = 0
  hasPlaceholders = false
  hasPatches = false
  endsOnTruncate = false
  readonly #rules: Rules
  readonly #decoder: Decoder
  readonly #moment: Moment = { timeUs: 0, position: 0 }
  #writer: RowWriter
  #snapshotEnds = 0

  constructor(contract: Contract, rules: Rules, decoder: Decoder, spares: Spares) {
    this.rows = new Staging(contract.columns, spares)
    this.deletes = new Staging(contract.columns, spares)
    this.#rules = rules
    this.#decoder = decoder
    this.#writer = new RowWriter(contract, rules)
  }

  get contract(): Contract {
    return this.#writer.contract
  }

  /** A history must see each of the source's snapshots before the progress forgets it. */
  isFull(maxBytes: number): boolean {
    return this.sizeBytes >= maxBytes || this.#snapshotEnds >= MAX_SNAPSHOTS / 2
  }

  /**
   * Writes a record's entries, at most one row and one delete, for `keep` to confirm. Returns false if the contract
   * must `admit` them first.
   */
  add(entries: Entry[], change: Change, record: StoredRecords, isAdmitted: boolean): boolean {
    if (isAdmitted) this.admitted.push(record.sequence)
    const writer = this.#writer
    this.#moment.timeUs = Number(change.timeUs ?? record.timeUs)
    this.#moment.position = Number(change.position ?? 0)
    writer.textBytes = 0
    if (writer.standIns.length > 0) writer.standIns.length = 0
    for (const entry of entries) {
      const isDelete = isDeletion(entry)
      const { chunk, buffers } = isDelete ? this.deletes : this.rows
      if (!writer.write(buffers, chunk.count, entry, this.#moment, isAdmitted)) return false
      const memo = this.#memo(entry, entries.length > 1, change, record)
      const isPlain = memo === null && !(isDelete && this.#rules.options.deletes === 'soft')
      putOwnColumns(chunk, isPlain ? record.partition : -1, entry.op, change, record, memo)
    }
    if (!this.#rules.options.history) return true
    if (change.kind === 'truncate') this.truncates.push(floorAt(change, record.sequence))
    if (change.snapshot === 'last') this.#snapshotEnds++
    return true
  }

  keep(entries: Entry[], isInOrder: boolean): void {
    for (const name of this.#writer.standIns) this.standIns.set(name, (this.standIns.get(name) ?? 0) + 1)
    for (const entry of entries) {
      const isDelete = isDeletion(entry)
      const staging = isDelete ? this.deletes : this.rows
      const flags = (isDelete ? IS_DELETE : 0) | (isInOrder ? IS_IN_ORDER : 0)
      this.sizeBytes += staging.keep(this.count++ * ROW_STEP + flags, this.#writer.textBytes)
    }
  }

  /**
   * Lets the contract follow the entries that `add` has just declined. Returns false if they widen a column that rows
   * of this batch have, and so must begin the next. Then, or if it throws, nothing has changed.
   */
  admit(entries: Entry[]): boolean {
    const evolution = new Evolution(this.contract, this.#rules)
    for (const entry of entries) evolution.admit(entry, this.#moment)
    const { contract } = evolution
    if (contract === this.contract) return true
    if (this.count > 0 && !this.rows.canBecome(contract.columns)) return false
    const writer = new RowWriter(contract, this.#rules)
    const scratch = contract.columns.map(({ type }) => bufferFor(storedType(type)))
    for (const entry of entries) writer.write(scratch, 0, entry, this.#moment, true)
    this.notices.push(...evolution.notices)
    this.hasInferred ||= entries.some(({ row }) => row && !row.wires)
    this.#writer = writer
    for (const staging of [this.rows, this.deletes]) staging.become(contract.columns)
    return true
  }

  [Symbol.dispose](): void {
    for (const staging of [this.rows, this.deletes]) staging[Symbol.dispose]()
  }

  #memo({ row, key }: Entry, isSplit: boolean, change: Change, record: StoredRecords): StagedMemo | null {
    const { missing } = this.#writer
    if (this.contract.key!.length === 0) {
      if (missing.length > 0) {
        throw new CupelError('bad-input', `the table has no key, and column ${missing[0]} holds a TOAST placeholder`, {
          hint: 'Have the source send whole rows: ALTER TABLE ... REPLICA IDENTITY FULL.',
        })
      }
      const run = record.header('__debezium.context.runId')?.toString()
      return run === undefined ? { sentMs: this.#decoder.connectorTimeMs() } : { run }
    }
    if (change.patch !== null) {
      this.hasPatches = true
      return { patch: change.patch }
    }
    if (row && missing.length === 0) return null
    const ownLinks = isSplit ? [`split:${record.sequence}`] : undefined
    if (!row) {
      const links = ownLinks ?? handoverLinks(change, key, record)
      return links ? { links } : null
    }
    this.hasPlaceholders = true
    return { missing: [...missing], links: ownLinks ?? takeoverLinks(change, key, record) }
  }
}

/** In the order of `OWN_COLUMNS`, which follow `_row` and `_lane`. */
function putOwnColumns(
  { columns, count }: Chunk,
  lane: number,
  op: Op,
  change: Change,
  record: StoredRecords,
  memo: StagedMemo | null,
): void {
  const integers = columns as IntegerBuffer[]
  integers[1]!.putNumber(count, lane)
  columns[2]!.put(count, OPS.indexOf(op))
  integers[3]!.put(count, change.position)
  integers[4]!.put(count, change.commit)
  integers[5]!.put(count, change.timeUs)
  integers[6]!.putNumber(count, record.partition)
  integers[7]!.putNumber(count, record.offset)
  integers[8]!.putNumber(count, record.sequence)
  columns[9]!.put(count, memo && JSON.stringify(memo))
}
