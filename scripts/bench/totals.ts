// What the tables hold, as other engines read them.
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { TableMetadata } from '../../src/iceberg/metadata.ts'
import type { S3Access } from '../stack/minio.ts'
import { startReader, type Row } from '../stack/readers.ts'
import type { Lap } from './contenders.ts'
import type { Totals } from './workload.ts'

export async function readTotals(engine: 'duckdb' | 'spark', warehouse: string, tables: string[]): Promise<Totals[]> {
  const reader = await startReader(engine)
  const totalsOf = (table: string): Promise<Totals> =>
    totalsBy((layer, select) => reader.call('sql', { table: join(warehouse, layer, table), query: `${select} FROM t` }))
  return await Array.fromAsync(tables, totalsOf).finally(() => reader.stop())
}

/** Of the table `orders`, with DuckDB. */
export async function readCatalogTotals(url: string, s3: S3Access): Promise<Totals> {
  const reader = await startReader('duckdb')
  const lines = `CREATE SECRET IF NOT EXISTS (TYPE s3, KEY_ID '${s3.access_key_id}', SECRET '${s3.secret_access_key}',
      REGION '${s3.region}', ENDPOINT '${new URL(s3.endpoint).host}', URL_STYLE 'path', USE_SSL false);
    ATTACH IF NOT EXISTS '' AS lake (TYPE iceberg, ENDPOINT '${url}', AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none')`
  return await totalsBy((layer, select) =>
    reader.call('paste', { table: layer, lines, query: `${select} FROM lake.${layer}.orders` }),
  ).finally(() => reader.stop())
}

/** Of a peer's two tables, as their current snapshots count them. */
export async function readBytes(warehouse: string): Promise<Pick<Lap, 'bronzeBytes' | 'silverBytes'>> {
  const bytesOf = async (layer: string): Promise<number> => {
    const read = (name: string): Promise<string> => readFile(join(warehouse, layer, 'orders', 'metadata', name), 'utf8')
    const { snapshots } = JSON.parse(await read(`v${await read('version-hint.text')}.metadata.json`)) as TableMetadata
    return Number(snapshots.at(-1)!.summary['total-files-size'])
  }
  return { bronzeBytes: await bytesOf('bronze'), silverBytes: await bytesOf('silver') }
}

async function totalsBy(read: (layer: string, select: string) => Promise<Row[]>): Promise<Totals> {
  const [bronze] = await read('bronze', 'SELECT count(*) AS n')
  const [silver] = await read('silver', 'SELECT count(*) AS n, sum(total) AS total')
  return { records: Number(bronze!.n), rows: Number(silver!.n), total: String(silver!.total) }
}
