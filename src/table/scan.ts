import { deletesFor, rowCountOf, type DataFile, type TableFiles } from '../iceberg/data-file.ts'
import { childrenOf, columnsOf, columnTypeOf, type Field, type Schema } from '../iceberg/schema.ts'
import type { Storage } from '../storage/storage.ts'
import { relaySql } from './relay.ts'
import { duckType, identifier, literal } from './sql.ts'

/** The share of the room for local files that one portion takes. A scan holds two. */
const PORTION_SHARE = 1 / 8
const POSITION_COLUMNS = [
  { name: '_file', type: 'int' },
  { name: '_pos', type: 'long' },
]

/** A parenthesised SELECT of the live rows of `files`. */
export async function scanSql(
  storage: Storage,
  files: TableFiles,
  { schema, positions, hold }: { schema: Schema; positions: boolean; hold: DisposableStack | undefined },
): Promise<string> {
  // Columns are read under made-up names, so that none can hide DuckDB's file_index or a name used here.
  const fields = schema.fields.map((field) => ({ ...field, name: `field_${field.id}` }))
  const columns = schema.fields.map((field) => `field_${field.id} AS ${identifier(field.name)}`)
  if (positions) columns.push('_file', '_pos')
  const needed = { data: files.data, deletes: deletesFor(files) }
  const isLocal = storage.localBytes === Infinity || files.data.length === 0
  const rows =
    isLocal || (hold && storage.hasRoomFor([...needed.data, ...needed.deletes]))
      ? await liveRows(storage, needed, fields, hold ?? new DisposableStack())
      : relayedRows(storage, needed, fields, hold)
  return `(SELECT ${columns.join(', ')} FROM (${rows}))`
}

async function liveRows(storage: Storage, files: TableFiles, fields: Field[], hold: DisposableStack): Promise<string> {
  const [rows, clause] = await Promise.all([
    storedRows(storage, files.data, fields, hold),
    withoutDeleted(storage, files, hold),
  ])
  return `FROM (${rows}) ${clause}`
}

/** The same rows in the same order, with only a few files local at any time. */
function relayedRows(storage: Storage, files: TableFiles, fields: Field[], hold: DisposableStack | undefined): string {
  const portions: { first: number; data: DataFile[]; bytes: number }[] = []
  for (const [index, file] of files.data.entries()) {
    const isFull = (portions.at(-1)?.bytes ?? Infinity) + file.sizeBytes > storage.localBytes * PORTION_SHARE
    if (isFull) portions.push({ first: index, data: [], bytes: 0 })
    portions.at(-1)!.data.push(file)
    portions.at(-1)!.bytes += file.sizeBytes
  }
  const selects = portions.map(({ first, data }) => async (portionHold: DisposableStack) => {
    const rows = await liveRows(storage, { data, deletes: deletesFor({ ...files, data }) }, fields, portionHold)
    return `(SELECT * REPLACE (_file + ${first} AS _file) ${rows})`
  })
  const columns = [...columnsOf({ fields }), ...POSITION_COLUMNS]
  return relaySql({ columns, rowCount: rowCountOf(files.data), selects }, hold)
}

/** Every row of the files, deleted or not, with `_file` and `_pos`. */
async function storedRows(
  storage: Storage,
  files: DataFile[],
  fields: Field[],
  hold: DisposableStack,
): Promise<string> {
  const nulls = fields.map((field) => `NULL::${typeOf(field)} AS ${field.name}`)
  const typedRow = `SELECT ${nulls.join(', ')}, NULL::INTEGER AS _file, NULL::BIGINT AS _pos`
  if (files.length === 0) return `${typedRow} WHERE false`

  // DuckDB expects one row from a read by field id, and would build each join's hash table from the whole table.
  // The second branch yields nothing, but the planner takes it for as many rows as the files hold.
  return `SELECT *, file_index::INTEGER AS _file, file_row_number AS _pos
    FROM read_parquet(${await pathList(storage, files, hold)}, schema = ${byFieldId(fields)}, hive_partitioning = false)
    UNION ALL (${typedRow} FROM range(${rowCountOf(files)}) LIMIT (SELECT 0))`
}

/**
 * The clause that drops deleted rows. Deletes are folded into bit masks of 32 rows each, under one integer key.
 * A hash table of single positions would be up to 32 times as large, and the scan twice as slow.
 */
async function withoutDeleted(storage: Storage, files: TableFiles, hold: DisposableStack): Promise<string> {
  // DuckDB judges a list by its first file. With the smallest there, the masks stay on the join's build side.
  const deletes = files.deletes.toSorted((a, b) => a.recordCount - b.recordCount)
  if (deletes.length === 0) return ''
  const paths = files.data.map((file, index) => `(${index}, ${literal(file.path)})`)
  return `ANTI JOIN (
      SELECT ${maskKey('data_index', 'pos')} AS mask_key, bit_or(1::BIGINT << (pos & 31)) AS mask
      FROM read_parquet(${await pathList(storage, deletes, hold)}, hive_partitioning = false)
      JOIN (VALUES ${paths.join(', ')}) AS data_files(data_index, data_path) ON file_path = data_path
      GROUP BY ALL
    ) ON ${maskKey('_file', '_pos')} = mask_key AND (mask >> (_pos & 31)) & 1 = 1`
}

function maskKey(fileIndex: string, position: string): string {
  return `(${fileIndex}::BIGINT << 32) + (${position} >> 5)`
}

function typeOf(field: Field): string {
  return duckType(columnTypeOf(field.type))
}

/** Has DuckDB match columns by id at every depth, cast promoted ones and fill missing ones with null. */
function byFieldId(fields: Field[]): string {
  const entries = fields.map((field) => {
    const children = childrenOf(field.type)
    const nested = children.length > 0 ? `, children: ${byFieldId(children)}` : ''
    return `${field.id}: {name: ${literal(field.name)}, type: ${literal(typeOf(field))}, default_value: NULL${nested}}`
  })
  return `MAP {${entries.join(', ')}}`
}

/** A parenthesised SELECT that gives the `file_path` of a delete file's rows its `_file`, an index into `data`. */
export function fileNumbersSql(data: DataFile[]): string {
  const paths = data.map(({ path }) => literal(path))
  return `(SELECT unnest([${paths.join(', ')}]::VARCHAR[]) AS file_path, unnest(range(${paths.length})) AS _file)`
}

export async function pathList(storage: Storage, files: DataFile[], hold: DisposableStack): Promise<string> {
  const paths = await storage.localPaths(files, hold)
  return `[${paths.map((path) => literal(escapeGlob(path))).join(', ')}]`
}

/** DuckDB takes every path for a pattern. */
function escapeGlob(path: string): string {
  return path.replace(/[*?[]/g, '[$&]')
}
