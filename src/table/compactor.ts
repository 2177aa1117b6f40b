import { hasCode } from '../errors.ts'
import { longBounds, pathsOf, type DataFile, type TableFiles } from '../iceberg/data-file.ts'
import { MAIN } from '../iceberg/metadata.ts'
import { bindSpec, specOf } from '../iceberg/partition.ts'
import type { Table } from '../iceberg/table.ts'
import { nextGroups, type Candidate } from './compaction-plan.ts'
import type { Database } from './database.ts'
import type { Lake } from './lake.ts'
import { isSnappy } from './parquet.ts'
import { Rewriter, type LogShape } from './rewriter.ts'
import { fileNumbersSql } from './scan.ts'

/** A file is rewritten once this share of its rows is dead, so a deleted row costs the rewriting of about two. */
const WASTE_SHARE = 0.3
/** Positions compress to almost nothing, so they are weighed by what it takes to sort them. */
const POSITION_BYTES = 16

/** Has another engine write these data files of main again, and commit that. */
export type HandOver = (table: Table, files: DataFile[]) => Promise<void>

/** One step on one branch, and the change that it has come to so far. */
interface Step {
  table: Table
  files: TableFiles
  isThorough: boolean
  rewriter: Rewriter
  add: DataFile[]
  remove: DataFile[]
}

/** Compacts one table, a bounded step at a time. Its fields only save work. */
export class Compactor {
  readonly #lake: Lake
  readonly #shape: LogShape | undefined
  readonly #handOver: HandOver | undefined
  /** For each delete file, how many rows it deletes from each data file. */
  readonly #targets = new Map<string, Map<string, number>>()
  /** Files whose rows do not fit in memory. */
  readonly #tooWide = new Set<string>()

  constructor(lake: Lake, shape?: LogShape, handOver?: HandOver) {
    this.#lake = lake
    this.#shape = shape
    this.#handOver = handOver
  }

  /**
   * The table after one step, or undefined if there is nothing to do. Throws `commit-conflict` if it lost a race.
   * `idle` is as for `Rewriter`.
   */
  async step(table: Table, isThorough = false, idle?: Database): Promise<Table | undefined> {
    const branches = new Map<string, TableFiles>()
    for (const [name, { type }] of Object.entries(table.metadata.refs)) {
      if (type === 'branch') branches.set(name, await table.files(table.snapshot(name)))
    }
    using rewriter = new Rewriter(this.#lake, this.#shape, idle)
    await this.#countDeletes(
      rewriter,
      [...branches.values()].flatMap(({ deletes }) => deletes),
    )
    for (const [branch, files] of branches) {
      const step: Step = { table, files, isThorough, rewriter, add: [], remove: [] }
      const { add, remove } = step
      const elsewhere = branch === MAIN && (await this.#rewriteElsewhere(step))
      if (elsewhere) return elsewhere
      try {
        await this.#rewriteData(step)
        await this.#rewriteDeletes(step)
        if (remove.length === 0) continue
        return await this.#lake.commit(table, () => ({ isCompaction: true, branches: { [branch]: { add, remove } } }))
      } catch (error) {
        if (!hasCode(error, 'commit-unknown')) await this.#lake.discard(add)
        throw error
      }
    }
    return undefined
  }

  async #countDeletes(rewriter: Rewriter, deletes: DataFile[]): Promise<void> {
    const live = pathsOf(deletes)
    for (const path of this.#targets.keys()) if (!live.has(path)) this.#targets.delete(path)
    for (const file of deletes.filter(({ path }) => !this.#targets.has(path))) {
      const counts =
        file.targets?.length === 1
          ? [{ path: file.targets[0]!, count: file.recordCount }]
          : await this.#readCounts(rewriter, file)
      this.#targets.set(file.path, new Map(counts.map(({ path, count }) => [path, count])))
    }
  }

  async #readCounts(rewriter: Rewriter, file: DataFile): Promise<{ path: string; count: number }[]> {
    using hold = new DisposableStack()
    const sql = `SELECT file_path AS path, count(*)::DOUBLE AS count FROM ${await this.#positions([file], hold)} GROUP BY ALL`
    return await (await rewriter.database()).all(sql)
  }

  /** How many rows of these data files a delete file deletes. */
  #hits(file: DataFile, paths: Set<string>): number {
    return this.#targets
      .get(file.path)!
      .entries()
      .reduce((sum, [path, count]) => sum + (paths.has(path) ? count : 0), 0)
  }

  /** Undefined if there was nothing to hand over, or if the other engine saw no need. */
  async #rewriteElsewhere(step: Step): Promise<Table | undefined> {
    if (!this.#handOver) return undefined
    const data = nextGroups(this.#dataCandidates(step), { isOrdered: false, isThorough: step.isThorough }).flat()
    if (data.length === 0) return undefined
    await this.#handOver(step.table, data)
    const table = await this.#lake.load(step.table.name.layer, step.table.name.name)
    const live = table && pathsOf((await table.files(table.snapshot())).data)
    return live?.isSupersetOf(pathsOf(data)) ? undefined : table
  }

  async #rewriteData(step: Step): Promise<void> {
    const { table, files, isThorough, rewriter, add, remove } = step
    const groups = nextGroups(this.#dataCandidates(step), { isOrdered: this.#shape !== undefined, isThorough })
    if (groups.length === 0) return
    for (const data of groups) {
      const going = pathsOf(data)
      const deletes = files.deletes.filter((file) => this.#hits(file, going) > 0)
      try {
        add.push(...(await rewriter.rewrite(table, { data, deletes })))
        remove.push(...data)
      } catch (error) {
        if (!hasCode(error, 'limit')) throw error
        this.#tooWide.add(await this.#widest(rewriter, data))
      }
    }
    if (remove.length === 0) return this.#rewriteData(step)
    const staying = pathsOf(files.data).difference(pathsOf(remove))
    remove.push(...files.deletes.filter((file) => this.#hits(file, staying) === 0))
  }

  #dataCandidates({ table, files }: Step): Candidate[] {
    const dead = new Map<string, number>()
    for (const file of files.deletes) {
      for (const [path, count] of this.#targets.get(file.path)!) dead.set(path, (dead.get(path) ?? 0) + count)
    }
    const isWritable = (file: DataFile): boolean => !!bindSpec(specOf(table.metadata, file.specId), table.schema)
    return this.#inOrder(table, files.data).map((file) => {
      const deadShare = Math.min(1, (dead.get(file.path) ?? 0) / Math.max(1, file.recordCount))
      return {
        file,
        bytes: file.sizeBytes * (1 - deadShare),
        isWasteful: deadShare >= WASTE_SHARE || isSnappy(file),
        isFixed: this.#tooWide.has(file.path) || !isWritable(file),
      }
    })
  }

  async #rewriteDeletes({ table, files: all, isThorough, rewriter, add, remove }: Step): Promise<void> {
    const gone = pathsOf(remove)
    const stays = ({ path }: DataFile): boolean => !gone.has(path)
    const files = { data: all.data.filter(stays), deletes: all.deletes.filter(stays) }
    const live = pathsOf(files.data)
    const candidates = files.deletes.map((file): Candidate => {
      const hits = this.#hits(file, live)
      const isWasteful = hits <= file.recordCount * (1 - WASTE_SHARE)
      return { file, bytes: hits * POSITION_BYTES, isWasteful, isFixed: false }
    })
    const merged = nextGroups(candidates, { isOrdered: false, isThorough }).flat()
    if (merged.length === 0) return
    remove.push(...merged)
    using hold = new DisposableStack()
    const sql = `SELECT _file, pos AS _pos FROM ${await this.#positions(merged, hold)}
      JOIN ${fileNumbersSql(files.data)} USING (file_path)`
    add.push(...(await this.#lake.writeDeletes(await rewriter.database(), table, { sql, files })))
  }

  #inOrder(table: Table, files: DataFile[]): DataFile[] {
    const field = table.schema.fields.find(({ name }) => name === this.#shape?.orderBy)
    if (!field) return files
    const first = (file: DataFile): number => Number(longBounds(file, field.id)?.[0] ?? -1)
    return files.toSorted((a, b) => first(a) - first(b))
  }

  async #positions(deletes: DataFile[], hold: DisposableStack): Promise<string> {
    return `read_parquet(${await this.#lake.pathList(deletes, hold)}, hive_partitioning = false)`
  }

  /** The path of the file with the largest row group. */
  async #widest(rewriter: Rewriter, files: DataFile[]): Promise<string> {
    let widest = { path: '', bytes: -1 }
    for (const file of files) {
      using hold = new DisposableStack()
      const sql = `SELECT max(row_group_bytes)::DOUBLE AS bytes FROM parquet_metadata(${await this.#lake.pathList([file], hold)})`
      const { bytes } = (await (await rewriter.database()).all<{ bytes: number }>(sql))[0]!
      if (bytes > widest.bytes) widest = { path: file.path, bytes }
    }
    return widest.path
  }
}
