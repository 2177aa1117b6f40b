import { deletesFor, pathsOf, type DataFile, type TableFiles } from '../iceberg/data-file.ts'
import type { Snapshot } from '../iceberg/metadata.ts'
import type { Database } from './database.ts'
import { Feed } from './feed.ts'
import type { Lake } from './lake.ts'
import { fileNumbersSql } from './scan.ts'
import { chunksOf, numbersOf, vectorOf } from './vectors.ts'

const MASK_COLUMNS = [
  { name: '_file', type: 'int' },
  { name: 'mask', type: 'binary' },
]

export interface Sifter extends Disposable {
  /** A SELECT of those of the rows that are not deleted. They have `_pos`, and `_file` as an index into all data files. */
  live(rows: string): string
}

/** A bit for each deleted row of one branch, so that a delete file is read once and not for every batch. */
export class DeletedRows {
  readonly #lake: Lake
  readonly #database: Database
  /** By path, for every data file. The first row is the highest bit, as in DuckDB. */
  #masks = new Map<string, Buffer | undefined>()
  /** The delete files whose positions are in the masks. */
  #read = new Set<string>()
  /** The masks hold no more than this snapshot and these uncommitted files delete. */
  #snapshotId: bigint | undefined
  #drafted = new Set<string>()

  constructor(lake: Lake, database: Database) {
    this.#lake = lake
    this.#database = database
  }

  /** `files` are those of the first snapshot of `line`, or a draft's from it. Only `candidates` are to be sifted. */
  async sifter(files: TableFiles, line: Iterable<Snapshot>, candidates: DataFile[]): Promise<Sifter> {
    this.#follow(files, [...line])
    for (const file of deletesFor({ data: candidates, deletes: files.deletes })) {
      if (!this.#read.has(file.path)) await this.#add(file, files.data)
    }
    const wanted = new Set(candidates.filter(({ path }) => this.#masks.get(path)))
    if (wanted.size === 0) return { live: (rows) => `FROM ${rows}`, [Symbol.dispose]() {} }
    const feed = new Feed(MASK_COLUMNS)
    for (const [index, file] of files.data.entries())
      if (wanted.has(file)) feed.add([index, this.#masks.get(file.path)!])
    return {
      live: (rows) => `SELECT * EXCLUDE (mask) FROM ${rows}
        LEFT JOIN (SELECT _file, mask::BIT AS mask FROM ${feed.relation}) USING (_file)
        WHERE mask IS NULL OR get_bit(mask, _pos::INTEGER) = 0`,
      [Symbol.dispose]: () => feed[Symbol.dispose](),
    }
  }

  /** A commit may replace delete files, but brings no row back. A rollback or a dropped draft does, and so starts anew. */
  #follow({ data, deletes }: TableFiles, line: Snapshot[]): void {
    const read = deletes.filter(({ path }) => this.#read.has(path))
    const isLater = this.#snapshotId === undefined || line.some((each) => each['snapshot-id'] === this.#snapshotId)
    const fresh = data.filter(({ path }) => !this.#masks.has(path))
    const holds =
      isLater && this.#drafted.isSubsetOf(pathsOf(deletes)) && deletesFor({ data: fresh, deletes: read }).length === 0
    this.#masks = new Map(data.map(({ path }) => [path, holds ? this.#masks.get(path) : undefined]))
    this.#read = pathsOf(holds ? read : [])
    this.#snapshotId = line[0]?.['snapshot-id']
    this.#drafted = pathsOf(deletes.filter(({ sequenceNumber }) => sequenceNumber === undefined))
  }

  async #add(file: DataFile, data: DataFile[]): Promise<void> {
    using hold = new DisposableStack()
    const sql = `SELECT _file::DOUBLE, pos::DOUBLE
      FROM read_parquet(${await this.#lake.pathList([file], hold)}, hive_partitioning = false)
      JOIN ${fileNumbersSql(data)} USING (file_path)`
    const masks: Buffer[] = []
    const maskOf = ({ path, recordCount }: DataFile): Buffer => {
      if (!this.#masks.get(path)) this.#masks.set(path, Buffer.alloc(Math.ceil(recordCount / 8)))
      return this.#masks.get(path)!
    }
    try {
      for await (const chunk of chunksOf(this.#database, sql)) {
        const [indexes, positions] = [0, 1].map((column) => numbersOf(vectorOf(chunk, column), chunk.rowCount))
        for (let row = 0; row < indexes!.length; row++) {
          const index = indexes![row]!
          const position = positions![row]!
          ;(masks[index] ??= maskOf(data[index]!))[position >> 3]! |= 0x80 >> (position & 7)
        }
      }
    } catch (error) {
      // Nothing would say where the bits so far came from.
      this.#masks.clear()
      this.#read.clear()
      throw error
    }
    this.#read.add(file.path)
  }
}
