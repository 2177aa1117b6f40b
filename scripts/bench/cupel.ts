// Cupel with default settings, timed from the start of each process to its end.
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseConfig } from '../../src/config/load.ts'
import type { ConfigInput } from '../../src/config/options.ts'
import { Lake } from '../../src/table/lake.ts'
import { BUCKET, startMinio } from '../stack/minio.ts'
import { run } from '../stack/processes.ts'
import { startRestCatalog } from '../stack/rest-catalog.ts'
import { startRegistry } from './avro.ts'
import { measure, type Command, type Contender, type Lap } from './contenders.ts'
import type { Topic } from './topic.ts'
import { readCatalogTotals, readTotals } from './totals.ts'
import type { Totals } from './workload.ts'

const BIN = join(import.meta.dirname, '..', '..', 'bin', 'cupel.js')
export const CATCH_UP = ['run', '--until-idle']

export function cupel(configFile: string, ...args: string[]): Command {
  return [process.execPath, [BIN, ...args, '--config', configFile]]
}

/** With `goesOn`, it then replays the table and maintains the lake. */
export function cupelOnDisk(goesOn: boolean): Contender {
  return {
    name: 'Cupel',
    attempts: 1,
    async *run(topic, dir) {
      await using registry = topic.form === 'avro' ? await startRegistry() : undefined
      const warehouse = join(dir, 'lake')
      const config = { ...configFor(topic), warehouse, ...(registry && { registry: { url: registry.url } }) }
      const lap = await timer(config, dir, async () => (await readTotals('duckdb', warehouse, ['orders']))[0]!)
      yield await lap(this.name, CATCH_UP)
      if (!goesOn) return
      yield await lap('then `replay`', ['replay', 'orders'])
      yield await lap('then `maintain`', ['maintain'])
    },
  }
}

export const cupelOnS3: Contender = {
  name: 'Cupel on MinIO and REST',
  attempts: 1,
  async *run(topic, dir) {
    await using servers = new AsyncDisposableStack()
    const { s3 } = servers.adopt(await startMinio(), (minio) => minio.stop())
    const { url } = servers.adopt(await startRestCatalog(s3), (catalog) => catalog.stop())
    const lake = { warehouse: `s3://${BUCKET}/bench`, s3, catalog: { rest: url }, cache: { folder: 'cache' } }
    const lap = await timer({ ...configFor(topic), ...lake }, dir, () => readCatalogTotals(url, s3))
    yield await lap(this.name, CATCH_UP)
  },
}

/** The same types as in Flink's job. Events with a schema say themselves which columns are times. */
export function configFor({ brokers, name, form }: Omit<Topic, 'expected'>): Pick<ConfigInput, 'source' | 'tables'> {
  const times = form === 'plain' && { created_at: 'timestamptz', updated_at: 'timestamptz' }
  return {
    source: { kafka: { brokers, topics: [name] } },
    tables: { orders: { columns: { total: 'decimal(12,2)', ...times } } },
  }
}

/** Gives a function that times one command under this config. */
async function timer(
  config: ConfigInput,
  dir: string,
  read: () => Promise<Totals>,
): Promise<(job: string, args: string[]) => Promise<Lap>> {
  const file = join(dir, 'cupel.yaml')
  await writeFile(file, JSON.stringify(config))
  // The program's own files are brought into the page cache, as a peer's are before its clock starts.
  await run(process.execPath, [BIN, 'demo'], { cwd: dir })
  return async (job, args) => {
    const { cost } = await measure(...cupel(file, ...args))
    const lake = await Lake.open(parseConfig(config, dir))
    const bytes = { bronzeBytes: await bytesOf(lake, 'bronze'), silverBytes: await bytesOf(lake, 'silver') }
    return { job, ...cost, totals: await read(), ...bytes }
  }
}

async function bytesOf(lake: Lake, layer: string): Promise<number> {
  const table = (await lake.load(layer, 'orders'))!
  const branches = Object.entries(table.metadata.refs).filter(([, { type }]) => type === 'branch')
  return branches.reduce((sum, [name]) => sum + Number(table.snapshot(name)!.summary['total-files-size']), 0)
}
