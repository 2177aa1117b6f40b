import assert from 'node:assert/strict'
import { join } from 'node:path'
import type { Config } from '../../src/config/options.ts'
import { columnsOf } from '../../src/iceberg/schema.ts'
import type { Table } from '../../src/iceberg/table.ts'
import { Database } from '../../src/table/database.ts'
import type { Lake } from '../../src/table/lake.ts'
import { run } from '../stack/processes.ts'
import { installPython } from '../stack/python.ts'

export interface Scans {
  silver: Scan
  copy: Scan
}

interface Scan {
  ms: number
  cpuMs: number
  rows: number
  total: string
}

export function installDuckDB(): Promise<string> {
  const extensions = ['avro', 'httpfs', 'iceberg'].map((name) => `duckdb-extension-${name}==1.5.5`)
  return installPython('soak', ['duckdb==1.5.5', ...extensions])
}

/** How long DuckDB's iceberg extension takes to read every column of Silver, and of a copy in one file. */
export async function timeScans(lake: Lake, config: Config, expected: object): Promise<Scans> {
  const silver = (await lake.load('silver', 'orders'))!
  const address = await addressOf(silver, config)
  const copy = await lake.create('gold', `copy_${silver.metadata['last-sequence-number']}`, {
    columns: columnsOf(silver.schema),
  })
  const database = await Database.open({ threads: 1, memoryLimitMb: 512 })
  const add = await lake.write(database, copy, { sql: `FROM ${await lake.scan(silver)}` })
  await lake.commit(copy, () => ({ branches: { main: { add } } }))
  database.close()

  const tables = [address, await addressOf(copy, config)]
  const input = JSON.stringify({ tables, s3: config.s3 })
  const scans = JSON.parse(
    await run(await installDuckDB(), [join(import.meta.dirname, 'scan.py')], { input }),
  ) as Scan[]
  for (const { rows, total } of scans) assert.deepEqual({ rows, total }, expected)
  return { silver: scans[0]!, copy: scans[1]! }
}

async function addressOf({ name, metadata }: Table, { catalog }: Config): Promise<string> {
  if (!catalog) return metadata.location.replace('file://', '')
  const reply = await fetch(
    `${catalog.rest}/v1/namespaces/${catalog.namespace_prefix}${name.layer}/tables/${name.name}`,
  )
  return ((await reply.json()) as { 'metadata-location': string })['metadata-location']
}
