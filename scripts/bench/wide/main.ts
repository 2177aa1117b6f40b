// Times each feature at two sizes, to show which is slow, and which grows faster than its input.
import assert from 'node:assert/strict'
import { createWriteStream } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import type { ConfigInput } from '../../../src/config/options.ts'
import { createTopics, topicOf } from '../../scale/topics.ts'
import { startKafka } from '../../stack/kafka.ts'
import { kcat } from '../../stack/kcat.ts'
import { BUCKET, startMinio } from '../../stack/minio.ts'
import { startPostgres } from '../../stack/postgres.ts'
import { createTempDir, removeTempDir } from '../../stack/temp.ts'
import { measure, type Command, type Cost } from '../contenders.ts'
import { CATCH_UP, cupel } from '../cupel.ts'
import type { Order } from '../orders.ts'
import { table } from '../report.ts'
import { readTotals } from '../totals.ts'
import { chunked, envelopes, history, type Totals } from '../workload.ts'
import { SHAPES, type Shape } from './shapes.ts'

const SIZES = [100_000, 1_000_000]
const LIBRARY = join(import.meta.dirname, '..', '..', '..', 'dist', 'index.js')
const RUN_BY_LIBRARY = `import(process.argv[1]).then(async ({ loadConfig, run }) => run(await loadConfig(process.argv[2]), { untilIdle: true }))`

type Timing = [name: string, events: number, cost: Cost]

/** The results as a Markdown table. */
export async function goWide(scale: number, seed: number): Promise<string> {
  await using stack = new AsyncDisposableStack()
  const { brokers } = stack.adopt(await startKafka({ jvmArgs: ['-Xmx1g'] }), (kafka) => kafka.stop())
  const timings: Timing[] = []
  for (const events of SIZES.map((size) => Math.ceil(size * scale))) {
    for (const steps of [catchUps(brokers, events, seed), commands(events, seed)]) {
      for await (const timing of steps) {
        console.error(`wide: ${timing[0]}, ${timing[1]} events, took ${timing[2].seconds.toFixed(1)} s`)
        timings.push(timing)
      }
    }
  }
  const both = (pair: Timing[], text: (timing: Timing) => string): string => pair.map(text).join(' / ')
  return table(
    [...Map.groupBy(timings, ([name]) => name)].map(([name, pair]) => ({
      case: name,
      events: both(pair, ([, events]) => events.toLocaleString('en')),
      seconds: both(pair, ([, , { seconds }]) => seconds.toFixed(1)),
      'peak MiB': both(pair, ([, , { peakBytes }]) => (peakBytes / 2 ** 20).toFixed(0)),
    })),
  )
}

/** Each is a key and a value, and a delete has its tombstone. `totals` is filled in at the end. */
function* recordsOf(shape: Shape, events: number, seed: number, totals: Totals): Generator<[string, string]> {
  const { key = (id) => ({ order_id: id }), row = (order) => order, value = (envelope) => envelope, mix } = shape
  const snapshotRows = Math.ceil(events / 5)
  const envelope = envelopes(snapshotRows)
  for (const change of history({ snapshotRows, changes: events - snapshotRows, seed, mix }, totals)) {
    const [name, { op }] = [key(change.id), change]
    const [before, after] = [change.before, change.after].map(
      (order: Order | null) => order && { ...name, ...row(order, op) },
    )
    const text = JSON.stringify(value({ ...envelope(change), before, after }, totals.records))
    for (const sent of op === 'd' ? [text, ''] : [text]) {
      totals.records++
      yield [JSON.stringify(name), sent]
    }
  }
}

async function* catchUps(brokers: string[], size: number, seed: number): AsyncGenerator<Timing> {
  for (const [index, [name, shape]] of Object.entries(SHAPES).entries()) {
    const [events, label] = [Math.ceil(size * (shape.share ?? 1)), `shape_${index}_${size}`]
    const [topic, totals] = [topicOf(label), { records: 0, rows: 0, total: '' }]
    await createTopics(brokers, [label], 4)
    const lines = recordsOf(shape, events, seed, totals).map(([key, value]) => `${key}\t${value}\n`)
    const producing = [
      '-P',
      '-t',
      topic,
      '-K',
      '\t',
      '-Z',
      '-z',
      shape.codec ?? 'none',
      '-X',
      'enable.idempotence=true',
    ]
    await kcat(brokers, producing, Readable.from(chunked(lines)))
    const total = { type: 'decimal(12,2)', ...(name === 'MongoDB' && { path: 'total' }) }
    const tables = { orders: { topic, columns: { total }, ...shape.options } }
    using project = new Project({ source: { kafka: { brokers, topics: [topic] } }, tables })
    yield [name, events, await project.time(CATCH_UP)]
    assert.deepEqual(await readTotals('duckdb', join(project.dir, 'lake'), ['orders']), [totals], name)
  }
}

/** On one lake from a file. The table that is published is then the source that `verify` compares with. */
async function* commands(events: number, seed: number): AsyncGenerator<Timing> {
  await using stack = new AsyncDisposableStack()
  const { s3 } = stack.adopt(await startMinio(), (minio) => minio.stop())
  const { host, port, user, database } = stack.adopt(await startPostgres(), (postgres) => postgres.stop()).connection
  const url = `postgres://${user}@${host}:${port}/${database}`
  const tables = { orders: { key: 'order_id', columns: { total: 'decimal(12,2)' } } }
  using project = new Project({ source: { files: ['events.jsonl'] }, tables })
  const totals = { records: 0, rows: 0, total: '' }
  const lines = recordsOf({}, events, seed, totals).map(([, value]) => value && `${value}\n`)
  await pipeline(chunked(lines), createWriteStream(join(project.dir, 'events.jsonl')))
  const total = ['query', 'SELECT sum(total) FROM silver.orders', '--format', 'csv']

  yield ['a file', events, await project.time(CATCH_UP)]
  const byLibrary = (file: string): Command => [process.execPath, ['-e', RUN_BY_LIBRARY, LIBRARY, file]]
  yield ['a file, by the library', events, await project.time(byLibrary, { warehouse: 'second' })]
  yield ['`query` for a sum', events, await project.time(total, {}, totals.total)]
  yield ['`query` for all rows', events, await project.time(['query', 'FROM silver.orders', '--format', 'json'])]
  yield ['`changes`', events, await project.time(['changes', 'silver.orders'])]

  await mkdir(join(project.dir, 'gold'))
  await writeFile(join(project.dir, 'gold', 'orders.sql'), `SELECT COLUMNS('^[a-z]') FROM silver.orders`)
  const publishing = { gold: 'gold', models: { orders: { key: ['order_id'], publish: url } } }
  yield ['`build` and publish', events, await project.time(['build'], publishing)]
  yield ['`verify`', events, await project.time(['verify', 'orders'], { databases: { shop: url } })]

  const remote = (folder: string): Partial<ConfigInput> => ({ warehouse: `s3://${BUCKET}/wide`, s3, cache: { folder } })
  await project.time(CATCH_UP, remote('warm'))
  yield ['`query` on S3, with a cold cache', events, await project.time(total, remote('cold'), totals.total)]
  yield ['`replay` on S3, with a cold cache', events, await project.time(['replay', 'orders'], remote('colder'))]
}

class Project implements Disposable {
  readonly dir = createTempDir('wide')
  readonly #config: Omit<ConfigInput, 'warehouse'>

  constructor(config: Omit<ConfigInput, 'warehouse'>) {
    this.#config = config
  }

  async time(
    what: string[] | ((file: string) => Command),
    more: Partial<ConfigInput> = {},
    result?: string,
  ): Promise<Cost> {
    const file = join(this.dir, 'cupel.yaml')
    await writeFile(file, JSON.stringify({ warehouse: 'lake', ...this.#config, ...more }))
    const { cost, lastLine } = await measure(...(Array.isArray(what) ? cupel(file, ...what) : what(file)))
    if (result) assert.equal(lastLine, result)
    return cost
  }

  [Symbol.dispose](): void {
    removeTempDir(this.dir)
  }
}
