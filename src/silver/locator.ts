import { randomUUID } from 'node:crypto'
import { messageOf } from '../errors.ts'
import { longBounds, type DataFile } from '../iceberg/data-file.ts'
import { columnTypeOf, type Field } from '../iceberg/schema.ts'
import type { Log } from '../log.ts'
import type { Database } from '../table/database.ts'
import { DeletedRows } from '../table/deleted-rows.ts'
import { FileIndex, TAGS, type IndexPolicy, type Search } from '../table/file-index.ts'
import type { Lake } from '../table/lake.ts'
import { duckType } from '../table/sql.ts'
import { BRANCHES, PLACES, type Draft, type Place } from './draft.ts'
import { surveyKeys } from './keys.ts'

export const FOUND_COLUMNS = `place ENUM('main', 'memory'), _file INTEGER, _pos BIGINT, last_row INTEGER, is_alike BOOLEAN`
/** So that nobody can choose two keys that have the same digest. */
const SALT = randomUUID().slice(-12)

/** Which rows of a table are looked for, and what is noted of them. It must be the same for every search of one table. */
export interface Quarry {
  /** Slots. */
  keys: string[]
  /** Our own columns that the two expressions read. */
  columns: string[]
  condition: string
  /** A small number that the row is expected to share with its key, or null. */
  tag: string
}

/** What earlier searches of a table have left. The index's ids depend on the key's fields. */
interface Aids {
  fields: string
  index: FileIndex
  deleted: Record<Place, DeletedRows>
}

/** Finds the live rows that have certain keys, at a cost that follows the keys more than the table. */
export class Locator implements Disposable {
  readonly #lake: Lake
  readonly #database: Database
  readonly #log: Log
  readonly #policy: IndexPolicy
  /** By table. */
  readonly #aids = new Map<string, Aids>()

  constructor(lake: Lake, database: Database, log: Log, policy: IndexPolicy) {
    this.#lake = lake
    this.#database = database
    this.#log = log
    this.#policy = policy
  }

  /**
   * Creates the table `found`, with the `place`, `_file` and `_pos` of each row that has a key of the table `touched`.
   * `last_row` is that key's, and `is_alike` is true only if the row has the key's `tag`.
   */
  async locate(draft: Draft, quarry: Quarry): Promise<void> {
    const database = this.#database
    await database.run(`CREATE TABLE found (${FOUND_COLUMNS})`)
    if (PLACES.every((place) => draft.isEmpty(place))) return
    const fields = draft.fieldsOf(quarry.keys)
    const { sameKey, hasNulls, range } = await surveyKeys(database, quarry.keys, 'touched')
    const { index, deleted } = this.#aidsOf(draft, fields)
    const columns = [...quarry.keys, ...quarry.columns]
    const search = hasNulls ? undefined : searchFor(draft, quarry, fields)
    for (const place of PLACES) {
      const { data } = draft.files(place)
      const candidates = hasNulls ? data : data.filter((file) => mayHold(file, fields[0]!, range))
      if (candidates.length === 0) continue
      using found = search && (await index.search(candidates, search))
      const scanned = found?.unindexed ?? candidates
      using sifter = await deleted[place].sifter(draft.files(place), draft.base!.ancestors(BRANCHES[place]), candidates)
      const live = (rows: string, files: DataFile[]): string =>
        `(${sifter.live(`(SELECT * REPLACE (${draft.fileNumber(place, files)} AS _file) FROM ${rows})`)})`
      const parts: string[] = []
      if (found?.hits)
        parts.push(`SELECT '${place}', _file, _pos, probe, is_alike = 1 FROM ${live(found.hits, candidates)}`)
      if (scanned.length > 0) {
        parts.push(`SELECT '${place}', _file, _pos, last_row, (${quarry.tag} = tag) IS TRUE
          FROM ${live(await draft.scanFiles(scanned, columns), scanned)} a JOIN touched b ON ${sameKey}
          WHERE ${quarry.condition}`)
      }
      await database.run(`INSERT INTO found ${parts.join(' UNION ALL ')}`)
    }
  }

  [Symbol.dispose](): void {
    for (const { index } of this.#aids.values()) index[Symbol.dispose]()
  }

  #aidsOf(draft: Draft, keyFields: Field[]): Aids {
    const [name, fields] = [String(draft.base), JSON.stringify(keyFields)]
    if (this.#aids.get(name)?.fields !== fields) {
      this.#aids.get(name)?.index[Symbol.dispose]()
      const onFailure = (error: unknown): void =>
        this.#log.warn(
          { table: name, hint: 'Set TMPDIR to a folder with 20 bytes of room for each row, and start again.' },
          `${name} is merged more slowly, without an index of its keys: ${messageOf(error)}`,
        )
      const index = new FileIndex(this.#database, this.#policy, onFailure)
      const deleted = {
        main: new DeletedRows(this.#lake, this.#database),
        memory: new DeletedRows(this.#lake, this.#database),
      }
      this.#aids.set(name, { fields, index, deleted })
    }
    const aids = this.#aids.get(name)!
    aids.index.retain(PLACES.flatMap((place) => draft.files(place).data))
    return aids
  }
}

function searchFor(draft: Draft, { keys, columns, condition, tag }: Quarry, fields: Field[]): Search | undefined {
  const id = idOf(keys, fields)
  if (!id) return undefined
  // A tag that does not fit equals no other.
  const fitted = (value: string, otherwise: number): string =>
    `CASE WHEN ${value} BETWEEN 0 AND ${TAGS - 3} THEN ${value} ELSE ${otherwise} END`
  return {
    probes: `SELECT ${id.words}, last_row, ${fitted('tag', TAGS - 1)} FROM (SELECT ${id.value} AS id, last_row, tag FROM touched)`,
    async rowsOf(file, hold) {
      const rows = await draft.scanFiles([file], [...keys, ...columns], hold)
      return `SELECT ${id.words}, _pos, ${fitted('tag', TAGS - 2)} FROM (SELECT ${id.value} AS id, _pos, ${tag} AS tag
        FROM ${rows} WHERE ${condition} AND ${keys.map((key) => `${key} IS NOT NULL`).join(' AND ')})`
    },
  }
}

/**
 * SQL for a key's `id`, and for its three words. One integer is its own id, and any other key has 96 bits of a digest.
 * Undefined where equal values may be spelled in two ways, as 0 and -0 are.
 */
function idOf(keys: string[], fields: Field[]): { value: string; words: string } | undefined {
  const types = fields.map(({ type }) => columnTypeOf(type))
  if (types.some((type) => typeof type !== 'string' || type === 'float' || type === 'double')) return undefined
  const word = (index: number): string => `(id >> ${32 * index}) & 4294967295`
  if (keys.length === 1 && (types[0] === 'int' || types[0] === 'long')) {
    return { value: `${keys[0]}::BIGINT`, words: `${word(0)}, ${word(1)}, 0` }
  }
  const texts = keys.map((key, index) => `${key}::${duckType(types[index]!)}::VARCHAR`)
  const lengths = texts.slice(0, -1).map((text) => `strlen(${text}) || ':'`)
  return {
    value: `md5_number('${SALT}' || ${[...lengths, ...texts].join(' || ')})`,
    words: [0, 1, 2].map(word).join(', '),
  }
}

/** Whether a file's bounds leave room for any value from `lowest` to `highest`. */
function mayHold(file: DataFile, { id, type }: Field, [lowest, highest]: unknown[]): boolean {
  if (type === 'int' || type === 'long') {
    const bounds = longBounds(file, id)
    return !bounds || (bounds[0] <= (highest as bigint) && bounds[1] >= (lowest as bigint))
  }
  const { lower, upper } = file.bounds.get(id) ?? {}
  if (type !== 'string' || !lower || !upper || typeof lowest !== 'string') return true
  return lower.compare(Buffer.from(highest as string)) <= 0 && upper.compare(Buffer.from(lowest)) >= 0
}
